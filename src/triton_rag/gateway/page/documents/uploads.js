// Takes files that are dropped or chosen, and sends them one after another, each with its own line.

import { element, setStatus, updateChildren } from "../dom.js";
import { whyNotWritten } from "../errors.js";
import { droppedFiles } from "./dropping.js";

const BYTES_PER_MB = 2 ** 20;

export class Uploads {
  #visitor = null;
  #queue = Promise.resolve();
  #root;
  #context;

  constructor(root, context) {
    [this.#root, this.#context] = [root, context];
    const picker = this.#part("#files");
    this.#part("#uploading").addEventListener("submit", (event) => event.preventDefault());
    this.#part("#choose").addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => {
      this.#add([...picker.files].map((file) => ({ id: file.name, read: () => file })));
      picker.value = "";
    });
    // Even a visitor who may not write must not leave the page by dropping a file on it.
    const hasFiles = (event) => event.dataTransfer.types.includes("Files");
    const onDrag = (event) => {
      if (!hasFiles(event)) return;
      event.preventDefault();
      event.dataTransfer.dropEffect = this.#visitor?.may_write ? "copy" : "none";
      if (!this.#visitor?.may_write) return;
      // Other chats take a dropped file as a private attachment, so the dialog first shows who will see this one.
      context.onBegin();
      root.classList.add("dropping");
    };
    root.addEventListener("dragenter", onDrag);
    root.addEventListener("dragover", onDrag);
    root.addEventListener("dragleave", () => root.classList.remove("dropping"));
    root.addEventListener("drop", async (event) => {
      if (!hasFiles(event)) return;
      event.preventDefault();
      root.classList.remove("dropping");
      if (this.#visitor?.may_write) this.#add(await droppedFiles(event.dataTransfer));
    });
  }

  allow(visitor) {
    this.#visitor = visitor;
    this.#part("#uploading").hidden = !visitor.may_write;
    setStatus(this.#part("#upload-limit"), `Up to ${visitor.max_upload_mb} MB each. A file replaces one of the same name.`);
    const groups = visitor.groups.map((group) => element("option", { value: group }, `Only ${group}`));
    updateChildren(this.#part("#audience"), [element("option", { value: "" }, "All its readers"), ...groups]);
    this.#part("#audience").parentNode.hidden = !groups.length;
  }

  sendTo(collection) {
    this.#part("#destination").value = collection;
  }

  #part(selector) {
    return this.#root.querySelector(selector);
  }

  #add(files) {
    this.#context.onBegin();
    if (!this.#part("#uploading").reportValidity()) return;
    const [collection, group] = [this.#part("#destination").value.trim(), this.#part("#audience").value];
    // An earlier failure stays in view until that file is tried again.
    const ids = new Set(files.map(({ id }) => id));
    for (const old of this.#root.querySelectorAll("#uploads > :is(.added, .failed)")) {
      if (old.matches(".added") || ids.has(old.firstChild.textContent)) old.remove();
    }
    for (const { id, read } of files) {
      const line = new UploadLine(id);
      this.#part("#uploads").append(line.root);
      const metadata = group ? { groups: [group] } : {};
      this.#queue = this.#queue.then(() => this.#send({ collection, id, read, metadata }, line)).then(() => this.#showTotals());
    }
    this.#showTotals();
    // Leaving the page would drop the files that still wait.
    const askFirst = (event) => event.preventDefault();
    addEventListener("beforeunload", askFirst);
    this.#queue.finally(() => removeEventListener("beforeunload", askFirst));
  }

  // Among many files, a failure may be far out of view.
  #showTotals() {
    const kinds = { added: ".added", failed: ".failed", "to go": ":not(.added, .failed)" };
    const counts = Object.entries(kinds).map(([word, kind]) => [this.#root.querySelectorAll(`#uploads > ${kind}`).length, word]);
    setStatus(this.#part("#upload-totals"), counts.filter(([count]) => count).map((pair) => pair.join(" ")).join(", "));
  }

  async #send(upload, line) {
    const { collection, id, read, metadata } = upload;
    const [file, limit] = [await read(), this.#visitor.max_upload_mb];
    if (!file) return line.end("failed", "Your browser cannot read this file.");
    // The server would hang up on such a file, and a browser then hides the reason.
    if (file.size > limit * BYTES_PER_MB) return line.end("failed", `It is over the limit of ${limit} MB.`);
    try {
      const { warnings } = await this.#context.api.putDocument(collection, id, file, metadata, line.showProgress);
      line.end("added", ["Added.", ...warnings].join(" "));
      this.#context.onUploaded(collection);
    } catch (error) {
      if (error.status !== 429) return line.end("failed", whyNotWritten(error));
      line.say("Waiting for the server…");
      await new Promise((resolve) => setTimeout(resolve, error.retrySeconds * 1000));
      return this.#send(upload, line);
    }
  }
}

class UploadLine {
  #status = element("span", { className: "quiet" }, "Waiting…");
  #bar;

  constructor(id) {
    this.#bar = element("progress", { value: 0, ariaLabel: `Progress of ${id}` });
    this.root = element("li", {}, element("bdi", {}, id), this.#status, this.#bar);
  }

  showProgress = (share) => {
    this.say(share < 1 ? "Sending…" : "Reading and indexing…");
    if (share < 1) this.#bar.value = share;
    else this.#bar.removeAttribute("value");
  };

  say(text) {
    setStatus(this.#status, text);
  }

  end(outcome, text) {
    this.root.className = outcome;
    this.#bar.remove();
    this.say(text);
  }
}

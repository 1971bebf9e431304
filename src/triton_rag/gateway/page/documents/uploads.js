// Takes files that are dropped or chosen, and sends them one after another, each with its own line.

import { element, setStatus, updateChildren } from "../dom.js";
import { whyNotWritten } from "../errors.js";
import { Stored } from "../storage.js";
import { droppedFiles } from "./dropping.js";
import { audienceOf } from "./names.js";
import { UploadLine } from "./upload-line.js";

const BYTES_PER_MB = 2 ** 20;
const UNSENT = ":not(.added, .skipped)";

// What was not uploaded when the page was left, to be shown to the same visitor on their return.
export const savedUploads = new Stored("uploads");
export const notUploaded = (count) => `${count} ${count === 1 ? "file was" : "files were"} not uploaded.`;

export class Uploads {
  #visitor = null;
  #queue = Promise.resolve();
  // Files that wait for the name of a collection.
  #held = [];
  #root;
  #context;

  constructor(root, context) {
    [this.#root, this.#context] = [root, context];
    const picker = this.#part("#files");
    this.#part("#uploading").addEventListener("submit", (event) => event.preventDefault());
    this.#part("#upload-held").addEventListener("click", () => this.#add([]));
    this.#part("#upload-notice button").addEventListener("click", context.onBegin);
    this.#part("#replace-all").addEventListener("click", () => {
      for (const line of this.#lines(".asking")) line.querySelector("button").click();
    });
    // Whoever closes the dialog has seen what has failed so far.
    this.#part("#library").addEventListener("close", () => {
      for (const line of this.#lines(".failed")) line.dataset.seen = true;
      this.#showTotals();
    });
    context.signal.addEventListener("abort", () => this.#save());
    addEventListener("pagehide", () => this.#save(), { signal: context.signal });
    // Leaving the page would drop the files that still wait.
    const askFirst = (event) => this.#lines(`${UNSENT}:not(.failed)`).length && event.preventDefault();
    addEventListener("beforeunload", askFirst, { signal: context.signal });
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

  get unsent() {
    return this.#lines(UNSENT).length;
  }

  allow(visitor) {
    const isFirst = !this.#visitor;
    this.#visitor = visitor;
    this.#part("#uploading").hidden = !visitor.may_write;
    setStatus(this.#part("#upload-limit"), `Up to ${visitor.max_upload_mb} MB each.`);
    // A group that came as a path is also there without its first slash.
    const named = visitor.groups.filter((group) => !(group.startsWith("/") && visitor.groups.includes(group.slice(1))));
    const groups = named.map((group) => element("option", { value: group }, `Only ${audienceOf(group)}`));
    updateChildren(this.#part("#audience"), [element("option", { value: "" }, "All its readers"), ...groups]);
    this.#part("#audience").parentNode.hidden = !groups.length;
    if (!isFirst) return;
    this.#part("#destination").value ||= visitor.allowed_collections?.[0] ?? "default";
    this.#restore();
  }

  sendTo(collection) {
    this.#part("#destination").value = collection;
  }

  #part(selector) {
    return this.#root.querySelector(selector);
  }

  #lines(state) {
    return [...this.#root.querySelectorAll(`#uploads > ${state}`)];
  }

  #newLine(id) {
    const line = new UploadLine(id);
    this.#part("#uploads").append(line.root);
    return line;
  }

  #save() {
    if (!this.#visitor) return;
    const why = (line) => (line.matches(".failed") ? line.children[1].textContent : "The upload was interrupted. Choose it again.");
    const lines = this.#lines(`${UNSENT}:not([data-seen])`).map((line) => [line.firstChild.textContent, why(line)]);
    const fields = lines.length ? ["#destination", "#audience"].map((id) => [id, this.#part(id).value]) : [];
    savedUploads.write({ identity: this.#visitor.identity, lines, fields });
  }

  #restore() {
    const saved = savedUploads.read();
    savedUploads.forget();
    if (saved?.identity !== this.#visitor.identity) return;
    for (const [id, value] of saved.fields) this.#part(id).value = value;
    for (const [id, why] of saved.lines) this.#newLine(id).end("failed", why);
    this.#showTotals();
  }

  #add(chosen) {
    this.#context.onBegin();
    this.#held.push(...chosen);
    const isReady = this.#part("#uploading").reportValidity();
    Object.assign(this.#part("#upload-held"), { hidden: isReady, textContent: `Upload the ${this.#held.length} chosen` });
    if (!isReady) return;
    const [collection, group] = [this.#part("#destination").value.trim(), this.#part("#audience").value];
    // An earlier failure or question stays in view until that file is tried again.
    const ids = new Set(this.#held.map(({ id }) => id));
    for (const old of this.#lines(":is(.added, .skipped, .failed, .asking)")) {
      if (!old.matches(UNSENT) || ids.has(old.firstChild.textContent)) old.remove();
    }
    for (const { id, read } of this.#held.splice(0)) this.#enqueue({ collection, id, read, group }, this.#newLine(id));
    this.#showTotals();
  }

  #enqueue(upload, line) {
    this.#queue = this.#queue.then(() => this.#send(upload, line)).then(() => this.#showTotals());
  }

  // Among many files a failure may be far out of view, and the dialog may be closed.
  #showTotals() {
    const kinds = { added: ".added", skipped: ".skipped", failed: ".failed", "to decide": ".asking", "to go": '[class=""]' };
    const counts = Object.entries(kinds).map(([word, kind]) => [this.#lines(kind).length, word]);
    setStatus(this.#part("#upload-totals"), counts.filter(([count]) => count).map((pair) => pair.join(" ")).join(", "));
    this.#part("#replace-all").hidden = this.#lines(".asking").length < 2;
    const unseen = this.#part("#library").open ? 0 : this.#lines(":is(.failed:not([data-seen]), .asking)").length;
    this.#part("#upload-notice").hidden = !unseen;
    setStatus(this.#part("#upload-notice span"), notUploaded(unseen));
  }

  // `upload.replaces` is set once the visitor has agreed to replace a file.
  async #send(upload, line) {
    const [{ collection, id, read, group }, { api, signal }] = [upload, this.#context];
    if (signal.aborted) return;
    const [file, limit] = [await read(), this.#visitor.max_upload_mb];
    if (!file) return line.end("failed", "Your browser cannot read this file.");
    // The server would hang up on such a file, and a browser then hides the reason.
    if (file.size > limit * BYTES_PER_MB) return line.end("failed", `It is over the limit of ${limit} MB.`);
    try {
      const existing = !upload.replaces && (await api.findUpload(collection, id));
      if (existing) return this.#askToReplace({ ...upload, replaces: existing }, line);
      const { warnings } = await api.putDocument(collection, id, file, group ? { groups: [group] } : {}, line.showProgress);
      line.end("added", [upload.replaces ? `Replaced.${whoWillSee(upload)}` : "Added.", ...warnings].join(" "));
      this.#context.onUploaded(collection);
    } catch (error) {
      if (error.status !== 429 && error.code !== "provider_down") return line.end("failed", whyNotWritten(error));
      line.wait("Waiting for the server…");
      await new Promise((resolve) => setTimeout(resolve, error.retrySeconds * 1000));
      return this.#send(upload, line);
    }
  }

  #askToReplace(upload, line) {
    line.ask(`A file of this name is already here, and replacing it cannot be undone.${whoWillSee(upload)}`, {
      Replace: () => {
        line.wait("Waiting…");
        this.#enqueue(upload, line);
        this.#showTotals();
      },
      Skip: () => {
        line.end("skipped", "Not uploaded. The earlier file stays.");
        this.#showTotals();
      },
    });
  }
}

// The server never opens a restricted document to everyone because it was replaced.
function whoWillSee({ group, replaces }) {
  const before = replaces.metadata.groups && audienceOf(replaces.metadata.groups);
  if (group) return audienceOf(group) === before ? "" : ` The new one is visible only to ${audienceOf(group)}.`;
  return before ? ` It stays visible only to ${before}. To open it to all readers, delete it and add it again.` : "";
}

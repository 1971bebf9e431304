// The dialog that shows a cited passage, and leads on to its document.

import { element, makeDismissable } from "../dom.js";
import { plainWords } from "../errors.js";
import { placeOf, trailOf } from "./names.js";
import { supportingSentences } from "./support.js";

// Laying out a whole book at once would freeze the page, so it starts with this much on each side.
const NEARBY_CHARS = 50_000;

export class Reader {
  #dialog;
  #api;
  // What is open: its `source`, the sentences to `mark`, and a `signal` for its requests.
  #open = null;
  #opening = new AbortController();

  constructor(root, api) {
    this.#dialog = root.querySelector("#passage");
    this.#api = api;
    makeDismissable(this.#dialog);
    this.#part("#show-document").addEventListener("click", () => this.#attempt(() => this.#loadDocument()));
    this.#part("#download").addEventListener("click", () => this.#attempt(() => this.#download()));
  }

  // `statements` are the parts of the answer that cite this source.
  showPassage(source, statements, question) {
    const mark = supportingSentences(source.text, statements, question);
    this.#begin(source, `[${source.n}] ${trailOf(source) || source.title}`, mark);
    this.#part("#show-document").hidden = false;
    this.#showText(marked(source.text, mark));
    this.#offerDownload();
  }

  // `named` has a `collection`, a `doc_id`, a `title` and perhaps a `url`.
  showDocument(named) {
    this.#begin(named, named.title || named.doc_id, []);
    this.#showText(["Loading…"]);
    this.#attempt(() => this.#loadDocument(), () => this.#showText([]));
  }

  #part(selector) {
    return this.#dialog.querySelector(selector);
  }

  #begin(source, title, mark) {
    this.#opening.abort();
    this.#opening = new AbortController();
    this.#open = { source, mark, signal: this.#opening.signal };
    Object.assign(this.#part("#passage-title"), { textContent: title, title });
    Object.assign(this.#part("#passage-place"), { textContent: placeOf(source), title: placeOf(source) });
    this.#part("#passage-note").textContent = "";
    for (const action of this.#part("footer").children) action.hidden = true;
    const [link, url] = [this.#part("#open-url"), URL.parse(source.url ?? "")];
    link.removeAttribute("href");
    if (["http:", "https:"].includes(url?.protocol)) {
      Object.assign(link, { href: url.href, textContent: `Open at ${url.hostname}`, hidden: false });
    }
    this.#dialog.showModal();
  }

  // A new element starts unscrolled, whatever was read before.
  #showText(nodes) {
    const [old, view] = [this.#part("#passage-text"), this.#part("#passage-text").cloneNode()];
    view.append(...nodes);
    old.replaceWith(view);
    view.focus();
    const target = view.querySelector("mark") ?? view.querySelector(".here");
    if (target && target.offsetTop + target.offsetHeight > view.clientHeight) {
      view.scrollTop = target.offsetTop - view.clientHeight / 4;
    }
  }

  async #loadDocument() {
    const { source, mark, signal } = this.#open;
    const { text, uploaded } = await this.#api.readDocument(source.collection, source.doc_id, signal);
    const passage = source.text ?? "";
    // `start` counts code points, so the passage is at that index or a little later, unless the text has changed.
    const found = [source.start, 0].map((from) => text.indexOf(passage, from)).find((at) => at >= 0);
    const [start, end] = found === undefined ? [0, 0] : [found, found + passage.length];
    const show = (reach) => {
      const here = end ? element("span", { className: "here" }, ...marked(passage, mark)) : "";
      this.#showText([text.slice(Math.max(0, start - reach), start), here, text.slice(end, end + reach)]);
      this.#part("#show-all").hidden = start <= reach && text.length <= end + reach;
    };
    this.#part("#passage-note").textContent = found === undefined ? "The document has changed since this answer." : "";
    this.#part("#show-document").hidden = true;
    this.#part("#download").hidden = !uploaded;
    this.#part("#show-all").onclick = () => show(Infinity);
    show(NEARBY_CHARS);
  }

  async #offerDownload() {
    const { source, signal } = this.#open;
    // If this fails, the visitor can still download the file once the document's text is shown.
    const listed = await this.#api.listDocuments(source.collection, { prefix: source.doc_id, limit: 1 }, signal).catch(() => null);
    if (listed?.data.some((each) => each.id === source.doc_id && each.uploaded)) this.#part("#download").hidden = false;
  }

  async #download() {
    const { source } = this.#open;
    const file = await this.#api.downloadDocument(source.collection, source.doc_id);
    // With this type, no browser shows the file as a page of ours.
    const href = URL.createObjectURL(new Blob([file], { type: "application/octet-stream" }));
    element("a", { href, download: source.doc_id.split("/").pop() }).click();
    URL.revokeObjectURL(href);
  }

  async #attempt(action, onFailure) {
    const { signal } = this.#open;
    try {
      await action();
    } catch (error) {
      if (signal.aborted) return;
      onFailure?.();
      this.#part("#passage-note").textContent = plainWords(error);
    }
  }
}

function marked(text, sentences) {
  const nodes = sentences.flatMap(({ start, end }, at) => [
    text.slice(sentences[at - 1]?.end ?? 0, start),
    element("mark", {}, text.slice(start, end)),
  ]);
  return [...nodes, text.slice(sentences.at(-1)?.end ?? 0)];
}

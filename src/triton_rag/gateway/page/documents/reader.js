// The dialog that shows a cited passage, and leads on to its document.

import { element, makeDismissable } from "../dom.js";
import { plainWords } from "../errors.js";
import { factsOf, nameAndFolder, trailOf } from "./names.js";
import { supportingSentences } from "./support.js";
import { withTables } from "./tables.js";

// Laying out a whole book at once would freeze the page, so it starts with this much on each side.
const NEARBY_CHARS = 50_000;

export class Reader {
  #dialog;
  #api;
  // What is open: its `source`, the sentences to `mark`, the `page` to show next, and a `signal` for its requests.
  #open = null;
  #opening = new AbortController();

  constructor(root, api) {
    this.#dialog = root.querySelector("#passage");
    this.#api = api;
    makeDismissable(this.#dialog);
    this.#part("#show-document").addEventListener("click", () => this.#attempt(() => this.#loadDocument()));
    this.#part("#show-page").addEventListener("click", () => this.#attempt(() => this.#loadPage()));
    this.#part("#download").addEventListener("click", () => this.#attempt(() => this.#download()));
  }

  // `statements` are the parts of the answer that cite this source.
  showPassage(source, statements, question) {
    const mark = source.query ? [] : supportingSentences(source.text, statements, question);
    this.#begin(source, `[${source.n}] ${trailOf(source) || source.title}`, mark);
    this.#part("#show-document").hidden = false;
    this.#showText(formatted(source.query ? source.text.replace(/\\([\\`*[\]<~_])/g, "$1") : source.text, mark));
    this.#offerOriginal();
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
    this.#open = { source, mark, page: source.page, signal: this.#opening.signal };
    Object.assign(this.#part("#passage-title"), { textContent: title, title });
    const place = nameAndFolder(source.doc_id).filter(Boolean).join(" in ");
    Object.assign(this.#part("#passage-place"), { textContent: place, title: source.doc_id });
    this.#part("#passage-facts").replaceChildren(...factsOf(source));
    this.#part("#passage-note").textContent = "";
    for (const action of this.#part("footer").children) action.hidden = true;
    const [link, url] = [this.#part("#open-url"), URL.parse(source.url ?? "")];
    link.removeAttribute("href");
    if (["http:", "https:"].includes(url?.protocol)) {
      if (source.page && /\.pdf$/i.test(url.pathname)) url.hash ||= `page=${source.page}`;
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
    const [box, frame] = [target?.getBoundingClientRect(), view.getBoundingClientRect()];
    if (box?.bottom > frame.bottom) view.scrollTop = box.top - frame.top - view.clientHeight / 4;
  }

  async #loadDocument() {
    const { source, mark, signal } = this.#open;
    const { text, uploaded } = await this.#api.readDocument(source.collection, source.doc_id, signal);
    // A table query's result has no place in the document.
    const passage = source.query ? "" : (source.text ?? "");
    // `start` counts code points, so the passage is at that index or a little later, unless the text has changed.
    const found = [source.start, 0].map((from) => text.indexOf(passage, from)).find((at) => at >= 0);
    const [start, end] = found === undefined ? [0, 0] : [found, found + passage.length];
    const show = (reach) => {
      const from = Math.max(0, start - reach);
      const moved = (span) => ({ start: start - from + span.start, end: start - from + span.end });
      this.#showText(formatted(text.slice(from, end + reach), end ? mark.map(moved) : [], moved({ start: 0, end: end - start })));
      this.#part("#show-all").hidden = start <= reach && text.length <= end + reach;
    };
    this.#part("#passage-note").textContent = found === undefined ? "The document has changed since this answer." : "";
    this.#part("#show-document").hidden = true;
    this.#part("#download").hidden = !uploaded;
    this.#part("#show-all").onclick = () => show(Infinity);
    show(NEARBY_CHARS);
  }

  // Only an upload's file is stored.
  async #offerOriginal() {
    const { source, signal } = this.#open;
    // If this fails, the visitor can still download the file once the document's text is shown.
    if (!(await this.#api.findDocument(source.collection, source.doc_id, signal).catch(() => null))?.uploaded) return;
    this.#part("#download").hidden = false;
    const hidden = !(source.page && /\.pdf$/i.test(source.doc_id));
    Object.assign(this.#part("#show-page"), { hidden, textContent: `Show page ${source.page}` });
  }

  async #loadPage() {
    const { source, page, signal } = this.#open;
    const src = URL.createObjectURL(await this.#api.drawPage({ ...source, page }, signal));
    // A passage may run on to the next page.
    this.#part("#show-page").textContent = `Show page ${(this.#open.page = page + 1)}`;
    this.#showText([element("img", { src, alt: `Page ${page}`, onload: () => URL.revokeObjectURL(src) })]);
    this.#part("#show-document").hidden = false;
    this.#part("#show-all").hidden = true;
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

// Marks the `sentences` of a text, and tints the passage that is `here` in it.
function formatted(text, sentences, here = { start: 0, end: 0 }) {
  const edges = [here, ...sentences].flatMap(({ start, end }) => [start, end]).sort((a, b) => a - b);
  return withTables(text, (start, end) => {
    const cuts = [...new Set([start, ...edges.filter((edge) => start < edge && edge < end), end])];
    return cuts.slice(0, -1).map((from, at) => {
      const [part, isIn] = [text.slice(from, cuts[at + 1]), (span) => span.start <= from && from < span.end];
      if (sentences.some(isIn)) return element("mark", {}, part);
      return isIn(here) ? element("span", { className: "here" }, part) : part;
    });
  });
}

// The dialog that lists a collection's documents, and lets a writer delete the uploaded ones.

import { element, makeDismissable } from "../dom.js";
import { plainWords, whyNotWritten } from "../errors.js";
import { audienceOf, ownTitle } from "./names.js";
import { Uploads } from "./uploads.js";

const PAGE_SIZE = 100;
const TYPING_PAUSE_MS = 250;

export class Library {
  uploads;
  // Whether the list should be loaded again as soon as the server answers.
  isStale = false;
  #collection;
  #mayWrite = false;
  // The cursor of the next page, if there is one.
  #next = null;
  #listing = new AbortController();
  #reloadTimer;
  #dialog;
  #opener;
  #api;
  #reader;

  constructor(root, { api, reader, signal, onUploaded }) {
    [this.#dialog, this.#opener] = [root.querySelector("#library"), root.querySelector("#open-library")];
    [this.#api, this.#reader] = [api, reader];
    this.uploads = new Uploads(root, {
      api,
      signal,
      onBegin: () => this.#open(),
      onUploaded: (collection) => {
        if (collection === this.#collection) this.#reloadSoon();
        // A visitor who has closed the dialog has gone on to something else.
        else if (this.#dialog.open) onUploaded(collection);
      },
    });
    makeDismissable(this.#dialog);
    this.#opener.addEventListener("click", () => this.#open());
    this.#part("#find").addEventListener("input", () => this.#reloadSoon());
    this.#part("#more-documents").addEventListener("click", () => this.#load(this.#next));
  }

  allow(visitor) {
    this.#mayWrite = visitor.may_write;
    this.#opener.disabled = !visitor.collections.length && !visitor.may_write;
    this.uploads.allow(visitor);
    if (this.isStale) this.#load();
  }

  show(collection) {
    this.#collection = collection;
    this.#part("#library-title").textContent = collection ? `Documents in ${collection}` : "Documents";
    this.#part("#find").value = "";
    this.#part("#documents").replaceChildren();
    if (collection) this.uploads.sendTo(collection);
    this.#load();
  }

  #part(selector) {
    return this.#dialog.querySelector(selector);
  }

  #open() {
    if (this.#dialog.open) return;
    this.#dialog.showModal();
    this.#load();
  }

  #reloadSoon() {
    clearTimeout(this.#reloadTimer);
    this.#reloadTimer = setTimeout(() => this.#load(), TYPING_PAUSE_MS);
  }

  async #load(after) {
    this.#listing.abort();
    this.isStale = false;
    if (!this.#dialog.open || !this.#collection) return;
    const { signal } = (this.#listing = new AbortController());
    const [list, note, containing] = [this.#part("#documents"), this.#part("#library-note"), this.#part("#find").value.trim()];
    try {
      const query = { limit: PAGE_SIZE, containing, ...(after && { after }) };
      const { data, next } = await this.#api.listDocuments(this.#collection, query, signal);
      const rows = data.map((listed) => this.#row(this.#collection, listed));
      list.replaceChildren(...(after ? list.children : []), ...rows);
      if (after) rows[0]?.firstChild.focus();
      this.#next = next;
      this.#part("#more-documents").hidden = !next;
      const nothing = containing ? "No document has that in its name or title." : "There is no document here that you may see.";
      note.textContent = list.children.length ? "" : nothing;
    } catch (error) {
      if (signal.aborted) return;
      note.textContent = plainWords(error);
      this.isStale = !(error.status < 500);
    }
  }

  #row(collection, { id, title, metadata, uploaded }) {
    const onclick = () => this.#reader.showDocument({ collection, doc_id: id, title, url: metadata.url });
    const audience = metadata.groups && `Only ${audienceOf(metadata.groups)}`;
    const detail = [audience, ownTitle(id, title)].filter(Boolean).join(" · ");
    const lines = [id, detail].filter(Boolean).map((line) => element("bdi", {}, line));
    const row = element("li", {}, element("button", { className: "document plain", title: id, onclick }, ...lines));
    if (!this.#mayWrite) return row;
    const remove = { className: "plain error", ariaLabel: `Delete ${id}`, onclick: () => this.#delete(collection, id, row) };
    const mirrored = { className: "quiet", title: "It is indexed from a folder or another source. Change it there." };
    row.append(uploaded ? element("button", remove, "Delete") : element("span", mirrored, "Indexed"));
    return row;
  }

  async #delete(collection, id, row) {
    if (!confirm(`Delete “${id}” for everyone? This cannot be undone.`)) return;
    try {
      await this.#api.deleteDocument(collection, id);
    } catch (error) {
      row.querySelector("p")?.remove();
      row.append(element("p", { className: "error", role: "alert" }, whyNotWritten(error)));
      return;
    }
    ((row.nextSibling ?? row.previousSibling)?.firstChild ?? this.#part(".close")).focus();
    row.remove();
    this.#part("#library-note").textContent = `Deleted ${id}.`;
  }
}

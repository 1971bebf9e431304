// The gateway's routes, as one visitor calls them.

import { withCredential } from "./account/credential.js";
import { events, putFile, send } from "./http.js";

const TIMEOUT_MS = 10_000;

const documentsPath = (collection) => `v1/collections/${encodeURIComponent(collection)}/documents`;
const documentPath = (collection, id) => `${documentsPath(collection)}/${encodeURIComponent(id)}`;

export class Api {
  #signal;
  #onRefused;

  // Aborting `signal` ends every request. `onRefused` hears of a credential that is missing or no longer good.
  constructor(signal, onRefused) {
    this.#signal = signal;
    this.#onRefused = onRefused;
  }

  visitor() {
    return this.#json("page/visitor", { signal: AbortSignal.timeout(TIMEOUT_MS) });
  }

  // Yields each chunk of the answer. Aborting the signal hangs up, which frees the engine's slot.
  async *chat(collection, messages, effort, signal) {
    const json = { model: collection, messages, effort, stream: true, progress: true };
    yield* events(await this.#send("v1/chat/completions", { json, signal }));
  }

  parseMarkdown(text, escaped) {
    return this.#json("page/markdown", { json: { text, escaped }, signal: AbortSignal.timeout(TIMEOUT_MS) });
  }

  rate(requestId, rating, comment) {
    return this.#json("v1/feedback", { json: { request_id: requestId, rating, comment } });
  }

  listDocuments(collection, query, signal) {
    return this.#json(`${documentsPath(collection)}?${new URLSearchParams(query)}`, { signal });
  }

  // Returns a document's entry in the list, if the visitor may see one with this id.
  async findDocument(collection, id, signal) {
    // A Mac spells `é` in two code points, and the server takes both spellings for one id.
    for (const prefix of new Set([id, id.normalize("NFC"), id.normalize("NFD")])) {
      const [first] = (await this.listDocuments(collection, { prefix, limit: 1 }, signal)).data;
      if (first?.id === prefix) return first;
    }
  }

  // The list has a JSON Lines file's records, and not the file itself.
  async findUpload(collection, id) {
    try {
      const listed = await this.findDocument(collection, id);
      if (listed || !/\.jsonl$/i.test(id)) return listed?.uploaded ? listed : null;
      await (await this.#send(documentPath(collection, id))).body.cancel();
      return { id, metadata: {} };
    } catch (error) {
      if (error.status === 404) return null;
      throw error;
    }
  }

  readDocument(collection, id, signal) {
    return this.#json(`${documentPath(collection, id)}?format=text`, { signal });
  }

  async downloadDocument(collection, id) {
    return (await this.#send(documentPath(collection, id))).blob();
  }

  async drawPage({ collection, doc_id: id, page }, signal) {
    return (await this.#send(`page/pdf-page?${new URLSearchParams({ collection, id, page })}`, { signal })).blob();
  }

  deleteDocument(collection, id) {
    return this.#send(documentPath(collection, id), { method: "DELETE" });
  }

  putDocument(collection, id, file, metadata, onProgress) {
    const path = `${documentPath(collection, id)}?${new URLSearchParams({ metadata: JSON.stringify(metadata) })}`;
    return this.#authorized((headers) => putFile(path, file, { headers, signal: this.#signal, onProgress }));
  }

  async #json(path, options) {
    return (await this.#send(path, options)).json();
  }

  #send(path, { signal: own = this.#signal, ...options } = {}) {
    const signal = AbortSignal.any([this.#signal, own]);
    return this.#authorized((headers) => send(path, { ...options, headers, signal }));
  }

  async #authorized(request) {
    try {
      return await withCredential(request);
    } catch (error) {
      if (error.status === 401 && !this.#signal.aborted) this.#onRefused(error);
      throw error;
    }
  }
}

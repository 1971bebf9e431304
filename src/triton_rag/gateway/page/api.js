// The gateway's routes, as one visitor calls them.

import { authorization } from "./account/credential.js";
import { events, putFile, send } from "./http.js";

const VISITOR_TIMEOUT_MS = 10_000;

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
    return this.#json("page/visitor", { signal: AbortSignal.timeout(VISITOR_TIMEOUT_MS) });
  }

  // Yields each chunk of the answer. Aborting the signal hangs up, which frees the engine's slot.
  async *chat(collection, messages, signal) {
    const json = { model: collection, messages, stream: true };
    yield* events(await this.#send("v1/chat/completions", { json, signal }));
  }

  rate(requestId, rating, comment) {
    return this.#json("v1/feedback", { json: { request_id: requestId, rating, comment } });
  }

  listDocuments(collection, query, signal) {
    return this.#json(`${documentsPath(collection)}?${new URLSearchParams(query)}`, { signal });
  }

  readDocument(collection, id, signal) {
    return this.#json(`${documentPath(collection, id)}?format=text`, { signal });
  }

  async downloadDocument(collection, id) {
    return (await this.#send(documentPath(collection, id))).blob();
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
      return await request(await authorization());
    } catch (error) {
      if (error.status === 401 && !this.#signal.aborted) this.#onRefused(error);
      throw error;
    }
  }
}

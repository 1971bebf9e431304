// Keeps a value until the tab is closed or, in `localStorage`, for all tabs.

export class Stored {
  #name;
  #storage;

  constructor(name, storage = sessionStorage) {
    [this.#name, this.#storage] = [`triton-rag-${name}`, storage];
  }

  read() {
    return JSON.parse(this.#storage.getItem(this.#name));
  }

  write(value) {
    this.#storage.setItem(this.#name, JSON.stringify(value));
  }

  forget() {
    this.#storage.removeItem(this.#name);
  }
}

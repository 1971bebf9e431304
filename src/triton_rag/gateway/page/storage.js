// Keeps values until the tab is closed.

export class Stored {
  #name;

  constructor(name) {
    this.#name = `triton-rag-${name}`;
  }

  read() {
    return JSON.parse(sessionStorage.getItem(this.#name));
  }

  write(value) {
    sessionStorage.setItem(this.#name, JSON.stringify(value));
  }

  forget() {
    sessionStorage.removeItem(this.#name);
  }
}

// The choice of collection, among those that the server offers now.

import { element, updateChildren } from "./dom.js";

export class CollectionPicker {
  chosen;
  // The collection that was chosen until the server stopped offering it.
  #lost = null;
  #select;
  #onChoose;

  constructor(select, onChoose) {
    this.#select = select;
    this.#onChoose = onChoose;
    select.addEventListener("change", () => {
      this.#lost = null;
      this.choose(select.value);
    });
  }

  get note() {
    return this.#lost ? `The collection “${this.#lost}” is no longer available.` : "";
  }

  offer(names, wanted) {
    updateChildren(this.#select, names.map((name) => element("option", { value: name }, name)));
    this.#select.disabled = !names.length;
    const name = [wanted, "default", ...names].find((each) => names.includes(each));
    if (wanted && name !== wanted) this.#lost = wanted;
    if (names.includes(this.#lost)) this.#lost = null;
    this.choose(name);
  }

  choose(name) {
    if (this.#select.value !== name) this.#select.value = name;
    if (name === this.chosen) return;
    this.chosen = name;
    this.#onChoose(name);
  }
}

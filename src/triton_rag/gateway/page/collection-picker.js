// The choice of collection, among those that the server offers now.

import { element, updateChildren } from "./dom.js";

export class CollectionPicker {
  chosen;
  // Says why the choice changed, if the visitor did not change it.
  note = "";
  #select;
  #onChoose;

  constructor(select, onChoose) {
    this.#select = select;
    this.#onChoose = onChoose;
    select.addEventListener("change", () => {
      this.note = "";
      this.choose(select.value);
    });
  }

  offer(names, wanted) {
    updateChildren(this.#select, names.map((name) => element("option", { value: name }, name)));
    this.#select.disabled = !names.length;
    const name = [wanted, "default", ...names].find((each) => names.includes(each));
    if (wanted && name !== wanted) this.note = `The collection “${wanted}” is no longer available.`;
    this.choose(name);
  }

  choose(name) {
    if (this.#select.value !== name) this.#select.value = name;
    if (name === this.chosen) return;
    this.chosen = name;
    this.#onChoose(name);
  }
}

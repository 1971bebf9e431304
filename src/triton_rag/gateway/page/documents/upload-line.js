// One file's line in the list of uploads. Its class is its state: `asking`, `added`, `skipped`, `failed`, or none.

import { element, setStatus } from "../dom.js";

export class UploadLine {
  #status = element("span", { className: "quiet" });
  #bar;
  #choices = element("div", { className: "row" });

  constructor(id) {
    this.#bar = element("progress", { value: 0, ariaLabel: `Progress of ${id}` });
    this.root = element("li", {}, element("bdi", {}, id), this.#status);
    this.wait("Waiting…");
  }

  showProgress = (share) => {
    setStatus(this.#status, share < 1 ? "Sending…" : "Reading and indexing…");
    if (share < 1) this.#bar.value = share;
    else this.#bar.removeAttribute("value");
  };

  wait(text) {
    this.end("", text);
    this.root.append(this.#bar);
  }

  // `choices` maps each button's label to what it does.
  ask(text, choices) {
    this.end("asking", text);
    const buttons = Object.entries(choices).map(([label, onclick]) => element("button", { onclick }, label));
    this.#choices.replaceChildren(...buttons);
    this.root.append(this.#choices);
  }

  end(state, text) {
    this.root.className = state;
    this.#bar.remove();
    this.#choices.remove();
    setStatus(this.#status, text);
  }
}

// The box in which a question is typed, with its buttons.

export class Composer {
  #box;
  #ask;
  #stop;

  // Stop appears beside Ask and not in its place, where the second click of a double click would hit it.
  constructor(root, { onAsk, onStop, signal }) {
    [this.#box, this.#ask, this.#stop] = ["#question", "#ask", "#stop"].map((id) => root.querySelector(id));
    this.#box.form.addEventListener("submit", (event) => {
      event.preventDefault();
      onAsk();
    });
    this.#box.addEventListener("keydown", (event) => {
      // While an input method is composing, Enter picks a word.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      onAsk();
    });
    this.#stop.addEventListener("click", onStop);
    const stopOnEscape = (event) => event.key === "Escape" && !document.querySelector("dialog[open]") && onStop();
    document.addEventListener("keydown", stopOnEscape, { signal });
  }

  take() {
    const question = this.#box.value.trim();
    this.#box.value = "";
    return question;
  }

  giveBack(question) {
    this.#box.value ||= question;
  }

  focus() {
    this.#box.focus();
  }

  setAnswering(answering) {
    if (!answering && document.activeElement === this.#stop) this.#ask.focus();
    this.#stop.hidden = !answering;
    this.#ask.ariaDisabled = String(answering);
  }
}

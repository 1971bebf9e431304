// Keeps a growing answer in view, until the reader scrolls up and away from it.

const MARGIN_PX = 16;

export class Scroller {
  #view;
  #turn = null;
  #scrolledTo = 0;
  #growth = new ResizeObserver(() => this.#keepUp());

  constructor(view) {
    this.#view = view;
  }

  follow(turn) {
    this.#growth.disconnect();
    [this.#turn, this.#scrolledTo] = [turn, 0];
    if (turn) this.#growth.observe(turn);
  }

  // Shows the turn from its question on or, where the answer is longer than the screen, its last lines.
  #keepUp() {
    const [view, answer] = [this.#view, this.#turn.querySelector(".answer")];
    const end = view.scrollHeight - view.clientHeight;
    if (view.scrollTop < Math.min(this.#scrolledTo, end) - MARGIN_PX) return;
    const warning = this.#turn.querySelector(".doubt").offsetHeight;
    const lastLines = answer.offsetTop + answer.offsetHeight + warning + MARGIN_PX - view.clientHeight;
    view.scrollTop = Math.max(view.scrollTop, this.#turn.offsetTop, lastLines);
    this.#scrolledTo = view.scrollTop;
  }
}

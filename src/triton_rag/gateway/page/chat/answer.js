// Draws an answer as it grows. The gateway parses its Markdown, and is asked only when new text may hold some.

import { element, updateChildren } from "../dom.js";
import { annotate, textNodes } from "./citations.js";
import { buildNodes } from "./markdown.js";

const MAY_BE_MARKDOWN = /[\n*_`~|#]/;
const PAUSE_MS = 200;

export class Answer {
  #frame = null;
  #parsing = null;
  #root;
  #record;
  #api;
  #makeButton;

  // `record.parsed` has the `tree` of the answer's first `length` characters.
  constructor(root, record, api, makeButton) {
    [this.#root, this.#record, this.#api, this.#makeButton] = [root, record, api, makeButton];
    record.parsed ??= { length: 0, tree: [] };
  }

  update() {
    this.#drawSoon();
    if (!this.#parsing && MAY_BE_MARKDOWN.test(this.#unparsed)) this.#parsing = this.#keepUp();
  }

  async finish() {
    this.#draw();
    await this.#parsing;
    if (this.#unparsed || this.#isEscaped) await this.#parse();
    this.#draw();
    this.#root.ariaBusy = "false";
  }

  get #unparsed() {
    return this.#record.answer.slice(this.#record.parsed.length);
  }

  // The server writes lists and long results itself, and unlike an LLM it escapes every sign.
  get #isEscaped() {
    const { details } = this.#record;
    return details?.finish_reason === "stop" && !details.completion_tokens;
  }

  async #keepUp() {
    while (MAY_BE_MARKDOWN.test(this.#unparsed) && (await this.#parse())) {
      this.#drawSoon();
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
    // After a failure, the next try is at the end of the answer.
    if (!MAY_BE_MARKDOWN.test(this.#unparsed)) this.#parsing = null;
  }

  async #parse() {
    const { answer } = this.#record;
    const tree = await this.#api.parseMarkdown(answer, this.#isEscaped).catch(() => null);
    return tree && (this.#record.parsed = { length: answer.length, tree });
  }

  #drawSoon() {
    this.#frame ??= requestAnimationFrame(() => this.#draw());
  }

  // What is not parsed yet follows as plain text, so no word is ever missing.
  #draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = null;
    const { answer, parsed } = this.#record;
    const root = element("div", {}, ...buildNodes(parsed.tree));
    const [last, rest] = [textNodes(root).at(-1), answer.slice(answer.slice(0, parsed.length).trimEnd().length)];
    if (last && !/^[^\S\n]*\n/.test(rest)) (last.parentNode.closest("p, td, th, pre") ?? last.parentNode).append(rest);
    else if (rest.trim()) root.append(element("p", { dir: "auto" }, rest.trim()));
    annotate(root, this.#record, this.#makeButton);
    updateChildren(this.#root, [...root.childNodes]);
  }
}

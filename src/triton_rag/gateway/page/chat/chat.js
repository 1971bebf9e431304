// The conversation with one collection.

import { element } from "../dom.js";
import { ApiError, plainWords } from "../errors.js";
import { Turn } from "./turn.js";

// The server trims history to fit the prompt. This keeps a long chat under its limit on a request.
const HISTORY_TURNS = 5;

export class Chat {
  root = element("div");
  // What is saved of each turn: `question`, `answer` and `sources`, and later `steps`, `details`, `error`, `isStopped` or `rating`.
  records = [];
  #answering = null;
  #context;

  constructor(collection, context, savedRecords = []) {
    this.collection = collection;
    this.#context = context;
    for (const record of savedRecords) this.#add(record).finish();
  }

  get isAnswering() {
    return Boolean(this.#answering);
  }

  // Returns false if the question failed.
  async ask(question, effort) {
    const record = { question, effort, answer: "", sources: [] };
    const turn = this.#add(record);
    const messages = [...this.#history(), { role: "user", content: question }];
    const { signal } = (this.#answering = new AbortController());
    this.#context.onChange();
    let failure = null;
    try {
      for await (const chunk of this.#context.api.chat(this.collection, messages, effort, signal)) turn.add(chunk);
    } catch (error) {
      if (signal.aborted) record.isStopped = true;
      else failure = plainWords(error);
      // A reload breaks the connection too, so only the server's own errors are saved with the turn.
      if (error instanceof ApiError) record.error = failure;
    }
    this.#answering = null;
    const shown = turn.finish(failure);
    this.#context.onChange();
    shown.then(this.#context.onChange);
    return !failure;
  }

  stop() {
    this.#answering?.abort();
  }

  #add(record) {
    const turn = new Turn(record, this.#context, () => this.#context.ask(record.question, "thorough"));
    this.records.push(record);
    this.root.append(turn.root);
    return turn;
  }

  // A question that was stopped or cut off still sets the subject. One that the server refused is asked again.
  // A more thorough try takes the place of the turn before it.
  #history() {
    const turns = this.records.slice(0, -1).filter((record, at) => !record.error && !this.records[at + 1].effort).slice(-HISTORY_TURNS);
    const messages = turns.flatMap(({ question, answer }) => [
      { role: "user", content: question },
      { role: "assistant", content: answer },
    ]);
    return messages.filter((message) => message.content);
  }
}

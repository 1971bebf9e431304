// The conversation with one collection.

import { element } from "../dom.js";
import { plainWords } from "../errors.js";
import { Turn } from "./turn.js";

// The server trims history to fit the prompt. This keeps a long chat under its limit on a request.
const HISTORY_TURNS = 5;

export class Chat {
  root = element("div");
  // What is saved of each turn: `question`, `answer` and `sources`, and later `details`, `error` or `rating`.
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
  async ask(question) {
    const messages = [...this.#history(), { role: "user", content: question }];
    const record = { question, answer: "", sources: [] };
    const turn = this.#add(record);
    const { signal } = (this.#answering = new AbortController());
    this.#context.onChange();
    try {
      for await (const chunk of this.#context.api.chat(this.collection, messages, signal)) turn.add(chunk);
    } catch (error) {
      if (!signal.aborted) record.error = plainWords(error);
    }
    turn.finish();
    this.#answering = null;
    this.#context.onChange();
    return !record.error;
  }

  stop() {
    this.#answering?.abort();
  }

  #add(record) {
    const turn = new Turn(record, this.#context);
    this.records.push(record);
    this.root.append(turn.root);
    return turn;
  }

  // A question that was stopped before its first word still sets the subject. One that failed is asked again.
  #history() {
    const turns = this.records.filter((record) => !record.error).slice(-HISTORY_TURNS);
    const messages = turns.flatMap(({ question, answer }) => [
      { role: "user", content: question },
      { role: "assistant", content: answer },
    ]);
    return messages.filter((message) => message.content);
  }
}

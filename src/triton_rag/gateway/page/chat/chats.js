// A chat for each collection, of which one is on the screen. They outlast a reload.

import { Stored } from "../storage.js";
import { Chat } from "./chat.js";
import { Scroller } from "./scroller.js";

export const savedChats = new Stored("chats");
const SAVED_TURNS = 50;

export class Chats {
  #chats = new Map();
  #shown = null;
  #identity = null;
  #root;
  #scroller;
  #context;

  // `context` has the `api`, `reader` and `composer`, and a `signal` that ends the workspace.
  constructor(root, context) {
    this.#root = root;
    this.#scroller = new Scroller(root.querySelector("#scroller"));
    this.#context = { ...context, onChange: () => this.#update(), ask: this.ask.bind(this) };
    root.querySelector("#restart").addEventListener("click", () => {
      this.#drop(this.#shown?.collection);
      this.show(this.#shown?.collection);
      context.composer.focus();
    });
    // This keeps the part of an answer that has arrived.
    addEventListener("pagehide", () => this.#save(), { signal: context.signal });
  }

  // Takes up the saved chats if they are this visitor's, and returns the collection that was on the screen.
  restore(identity) {
    const saved = savedChats.read();
    this.#identity = identity;
    if (saved?.identity !== identity) return savedChats.forget();
    for (const [name, records] of saved.chats) this.#chats.set(name, new Chat(name, this.#context, records));
    return saved.collection;
  }

  show(collection) {
    if (collection && !this.#chats.has(collection)) this.#chats.set(collection, new Chat(collection, this.#context));
    this.#shown = this.#chats.get(collection);
    this.#root.querySelector("#turns").replaceChildren(this.#shown?.root ?? "");
    this.#update();
    this.#scroller.follow(this.#shown?.root.lastElementChild);
  }

  keepOnly(collections) {
    for (const name of this.#chats.keys()) if (!collections.includes(name)) this.#drop(name);
  }

  async ask(again, effort) {
    const [chat, { composer }] = [this.#shown, this.#context];
    const question = chat.isAnswering ? "" : (again ?? composer.take());
    if (!question) return;
    const answered = chat.ask(question, effort);
    this.#scroller.follow(chat.root.lastElementChild);
    if (!(await answered) && chat === this.#shown) composer.giveBack(question);
  }

  stop() {
    this.#shown?.stop();
  }

  #drop(collection) {
    this.#chats.get(collection)?.stop();
    this.#chats.delete(collection);
    this.#save();
  }

  #update() {
    this.#root.querySelector("#welcome").hidden = Boolean(this.#shown?.records.length);
    this.#context.composer.setAnswering(Boolean(this.#shown?.isAnswering));
    this.#save();
  }

  #save(turns = SAVED_TURNS) {
    if (!this.#identity || this.#context.signal.aborted) return;
    const chats = [...this.#chats].map(([name, chat]) => [name, turns ? chat.records.slice(-turns) : []]);
    try {
      savedChats.write({ identity: this.#identity, collection: this.#shown?.collection, chats });
    } catch {
      // The browser's storage is full.
      if (turns) this.#save(Math.floor(turns / 2));
    }
  }
}

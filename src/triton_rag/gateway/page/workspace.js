// All that one visitor sees, kept in step with what the server allows them.

import { Api } from "./api.js";
import { Chats } from "./chat/chats.js";
import { Composer } from "./chat/composer.js";
import { CollectionPicker } from "./collection-picker.js";
import { Library } from "./documents/library.js";
import { Reader } from "./documents/reader.js";
import { fromTemplate, setStatus } from "./dom.js";
import { plainWords } from "./errors.js";

const REFRESH_MS = 3000;

export class Workspace {
  // What `page/visitor` last said. It is null until the server has accepted the credential.
  visitor = null;
  #root = fromTemplate("workspace");
  #closing = new AbortController();
  #refreshing = null;
  #locked = false;
  #listeners;
  #api;
  #composer;
  #chats;
  #library;
  #picker;

  constructor(listeners) {
    const [root, signal] = [this.#root, this.#closing.signal];
    const api = (this.#api = new Api(signal, listeners.onRefused));
    const reader = new Reader(root, api);
    this.#listeners = listeners;
    this.#composer = new Composer(root, { onAsk: () => this.#ask(), onStop: () => this.#chats.stop(), signal });
    this.#chats = new Chats(root, { api, reader, composer: this.#composer, signal });
    this.#library = new Library(root, { api, reader, signal, onUploaded: (name) => this.#turnTo(name) });
    this.#picker = new CollectionPicker(this.#part("#collection"), (name) => {
      this.#chats.show(name);
      this.#library.show(name);
    });
    this.#part("#open-account").addEventListener("click", () => this.#openAccount());
    document.body.prepend(root);
    this.#composer.focus();

    const refreshIfVisible = () => document.hidden || this.#refresh();
    const timer = setInterval(refreshIfVisible, REFRESH_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
    document.addEventListener("visibilitychange", refreshIfVisible, { signal });
    this.#refresh();
  }

  get unsentFiles() {
    return this.#library.uploads.unsent;
  }

  // Ends every request and removes every element, so nothing of this visitor's can stay or arrive late.
  close() {
    this.#closing.abort();
    this.#root.remove();
  }

  #part(selector) {
    return this.#root.querySelector(selector);
  }

  async #ask() {
    if (!this.#picker.chosen) await this.#refresh();
    if (this.#locked) this.#openAccount();
    else if (this.#picker.chosen) this.#chats.ask();
  }

  #openAccount() {
    const name = this.visitor?.name;
    const hint = name ? `You are signed in as ${name}.` : "This server is open to you without a key.";
    this.#listeners.onAccount(this.visitor ? hint : undefined);
  }

  // An upload may have made a new collection, which a refresh that is under way would miss.
  async #turnTo(collection) {
    await this.#refreshing;
    await this.#refresh();
    this.#picker.choose(collection);
  }

  #refresh() {
    return (this.#refreshing ??= this.#api
      .visitor()
      .then((visitor) => this.#show(visitor), (error) => this.#showFailure(error))
      .finally(() => (this.#refreshing = null)));
  }

  #show(visitor) {
    if (this.visitor && visitor.identity !== this.visitor.identity) return this.#listeners.onOtherVisitor();
    const wanted = this.visitor ? this.#picker.chosen : this.#chats.restore(visitor.identity);
    [this.visitor, this.#locked] = [visitor, false];
    this.#picker.offer(visitor.collections, wanted);
    this.#chats.keepOnly(visitor.collections);
    this.#library.allow(visitor);
    const days = visitor.logged_for_days;
    const empty = visitor.may_write ? "Add some under Documents." : "They will appear here once you have access.";
    setStatus(this.#part("#notice"), this.#picker.chosen ? this.#picker.note : `There are no documents yet. ${empty}`);
    setStatus(this.#part("#logging"), days ? `Questions and answers are logged for ${days} day${days === 1 ? "" : "s"}.` : "");
    setStatus(this.#part("#open-account span"), visitor.signed_in ? "Account" : "Key");
  }

  #showFailure(error) {
    this.#locked = error.status === 401;
    this.#library.isStale = true;
    const waiting = `${plainWords(error)} This page will catch up by itself.`;
    setStatus(this.#part("#notice"), this.#locked ? "You need access before you can ask a question." : waiting);
  }
}

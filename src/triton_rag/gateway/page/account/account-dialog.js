// The dialog in which the visitor signs in, gives a key, or signs out.

import { makeDismissable } from "../dom.js";
import { plainWords } from "../errors.js";
import { send } from "../http.js";
import { bearer, credential, signOut } from "./credential.js";
import { beginSignIn, signInIsOffered } from "./sign-in.js";

const byId = (id) => document.getElementById(id);

export class AccountDialog {
  #dialog = byId("account");

  // `onChange` is called once the credential is another, or gone.
  constructor(onChange) {
    makeDismissable(this.#dialog);
    this.#dialog.addEventListener("close", () => this.#dialog.open || this.#clear());
    byId("keying").addEventListener("submit", async (event) => {
      event.preventDefault();
      const secret = byId("key").value.trim();
      try {
        // The key in use, and its chats, stay until the server has accepted the new one.
        await send("page/visitor", { headers: bearer(secret) });
      } catch (error) {
        byId("account-hint").textContent = plainWords(error);
        return byId("key").select();
      }
      this.close();
      if (secret === credential.read()?.secret) return;
      credential.write({ secret });
      onChange();
    });
    byId("sign-in").addEventListener("click", async () => {
      const failure = await beginSignIn();
      if (failure) byId("account-hint").textContent = failure;
    });
    byId("sign-out").addEventListener("click", () => {
      signOut();
      this.close();
      onChange();
    });
  }

  // Without a `hint`, the dialog says what is needed here.
  async open(hint) {
    const offered = await signInIsOffered().catch(() => false);
    const needed = offered ? "Sign in to ask your documents." : "This server needs a key. Its operator can give you one.";
    byId("account-hint").textContent = hint ?? needed;
    byId("sign-in").hidden = !offered;
    byId("sign-out").hidden = !credential.read();
    this.#dialog.showModal();
    byId(offered ? "sign-in" : "key").focus();
  }

  close() {
    this.#dialog.close();
    this.#clear();
  }

  #clear() {
    byId("key").value = byId("account-hint").textContent = "";
  }
}

// Starts the page, and replaces the whole workspace whenever the visitor is no longer the same.

import { AccountDialog } from "./account/account-dialog.js";
import { credential } from "./account/credential.js";
import { finishSignIn } from "./account/sign-in.js";
import { savedChats } from "./chat/chats.js";
import { notUploaded, savedUploads } from "./documents/uploads.js";
import { plainWords } from "./errors.js";
import { Workspace } from "./workspace.js";

const account = new AccountDialog(startOver);
let workspace = null;
// The dialog opens by itself only once for a workspace, so that it stays closed when the visitor closes it.
let hasAsked = false;

function startOver({ keepChats = false } = {}) {
  workspace?.close();
  hasAsked = false;
  if (!keepChats) [savedChats, savedUploads].forEach((saved) => saved.forget());
  workspace = new Workspace({ onRefused, onOtherVisitor: startOver, onAccount: (hint) => account.open(hint) });
}

function onRefused(error) {
  const [hadCredential, unsent] = [Boolean(credential.read()), workspace.unsentFiles];
  if (hadCredential || workspace.visitor) {
    credential.forget();
    // Saved chats are shown only to their owner, who may be about to sign in again.
    startOver({ keepChats: error.code === "expired_token" });
  } else if (hasAsked) {
    return;
  }
  hasAsked = true;
  account.open(hadCredential ? `${plainWords(error)}${unsent ? ` ${notUploaded(unsent)}` : ""}` : undefined);
}

const failure = await finishSignIn();
startOver({ keepChats: true });
if (failure) {
  hasAsked = true;
  account.open(failure);
}

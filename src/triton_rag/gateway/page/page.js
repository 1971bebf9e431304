// The conversation, the choice of collection, and the key.

import { Turn } from "./answer.js";
import { ApiError, listCollections, saveKey, savedKey, streamChat } from "./api.js";

// The server trims history to fit the prompt. This keeps a long chat under its limit on a request.
const HISTORY_MESSAGES = 10;

const byId = (id) => document.getElementById(id);
const question = byId("question");
let history = [];
let inProgress = null;

function explain(error) {
  if (error.status === 401) askForKey(savedKey() ? "That key is unknown or was revoked." : "This server needs a key.");
  const message = error instanceof ApiError ? error.message : "cannot reach the server";
  return message[0].toUpperCase() + message.slice(1);
}

function askForKey(hint) {
  byId("key-hint").textContent = `${hint} It is kept until you close this tab.`;
  byId("key").value = savedKey();
  byId("key-dialog").showModal();
  byId("key").select();
}

async function loadCollections() {
  let names = [];
  try {
    names = await listCollections();
    byId("notice").textContent = names.length ? "" : "There is no collection that this key can use.";
  } catch (error) {
    byId("notice").textContent = explain(error);
  }
  byId("collection").replaceChildren(...names.map((name) => new Option(name, name, false, name === "default")));
  byId("collection").disabled = !names.length;
}

function startOver() {
  inProgress?.abort();
  history = [];
  byId("turns").replaceChildren();
  byId("welcome").hidden = false;
}

function setInProgress(controller) {
  const buttonHadFocus = [byId("ask"), byId("stop")].includes(document.activeElement);
  inProgress = controller;
  byId("ask").hidden = Boolean(controller);
  byId("stop").hidden = !controller;
  if (buttonHadFocus) byId(controller ? "stop" : "ask").focus();
}

// Keeps the end in view, unless the reader has scrolled away from it.
function following(change) {
  const view = byId("scroller");
  const atEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 60;
  change();
  if (atEnd) view.scrollTop = view.scrollHeight;
}

async function ask(text) {
  const [turn, earlier, asked] = [new Turn(text), history, { role: "user", content: text }];
  byId("welcome").hidden = true;
  byId("turns").append(turn.root);
  turn.root.scrollIntoView();
  setInProgress(new AbortController());
  try {
    const messages = [...earlier.slice(-HISTORY_MESSAGES), asked];
    for await (const chunk of streamChat(byId("collection").value, messages, inProgress.signal)) {
      following(() => turn.add(chunk));
    }
  } catch (error) {
    if (inProgress.signal.aborted) {
      following(() => turn.end("cancelled"));
    } else {
      following(() => turn.end("error", explain(error)));
      question.value ||= text;
    }
  }
  if (turn.text) earlier.push(asked, { role: "assistant", content: turn.text });
  setInProgress(null);
}

byId("asking").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = question.value.trim();
  if (!text || inProgress) return;
  question.value = "";
  ask(text);
});
question.addEventListener("keydown", (event) => {
  // While an input method is composing, Enter picks a word.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("asking").requestSubmit();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !document.querySelector("dialog[open]")) inProgress?.abort();
});
// `toggle` does not bubble, so it is caught on its way down.
byId("turns").addEventListener("toggle", (event) => event.target.scrollIntoView({ block: "nearest" }), true);
byId("stop").addEventListener("click", () => inProgress?.abort());
byId("restart").addEventListener("click", () => {
  startOver();
  question.focus();
});
byId("collection").addEventListener("change", startOver);
byId("open-key").addEventListener("click", () => askForKey("Your key decides which documents you see."));
byId("close-key").addEventListener("click", () => byId("key-dialog").close());
byId("keying").addEventListener("submit", () => {
  saveKey(byId("key").value.trim());
  // What one key was shown must not stay on the screen for the next.
  startOver();
  loadCollections();
});

loadCollections();

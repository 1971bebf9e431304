// Shows one question with its answer, sources and details.

import { factsOf, nameAndFolder, ownTitle, placeOf, trailOf } from "../documents/names.js";
import { element, fromTemplate, updateChildren } from "../dom.js";
import { Answer } from "./answer.js";
import { statementsCiting } from "./citations.js";
import { offerFeedback } from "./feedback.js";

const NOTES = {
  length: "The answer reached its length limit.",
  timeout: "The answer ran out of time.",
  cancelled: "Stopped.",
};
const STEPS = {
  search: ({ query }) => `Searching for “${query}”`,
  list: ({ query, total }) => `Listing the documents that mention “${query}”${counted(total, "document")}`,
  table: ({ query, doc_id, rows }) => `Querying ${doc_id}${query && `: ${query}`}${counted(rows, "row")}`,
};

const counted = (count, noun) => (count === undefined ? "" : ` (${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"})`);
const duration = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);

export class Turn {
  root = fromTemplate("turn");
  #record;
  #context;
  #answer;

  constructor(record, context, askThoroughly) {
    this.#record = record;
    this.#context = context;
    this.#part(".question").textContent = record.question;
    const button = (n, statement) => this.#citationButton(record.sources[n - 1], statement);
    this.#answer = new Answer(this.#part(".answer"), record, context.api, button);
    this.#part(".retry").onclick = askThoroughly;
    this.#showSources();
    this.#showSteps();
  }

  add(chunk) {
    const record = this.#record;
    record.answer += chunk.choices[0]?.delta.content ?? "";
    record.details = chunk.details ?? record.details;
    if (chunk.step || chunk.details) {
      record.steps = chunk.details?.steps ?? [...(record.steps ?? []), chunk.step].filter(Boolean);
      this.#showSteps();
    }
    if (chunk.sources) {
      record.sources = chunk.sources;
      this.#showSources();
    }
    this.#answer.update();
  }

  // Returns a promise that is kept once the answer has its last form.
  finish(failure = this.#record.error) {
    const { details } = this.#record;
    this.#part(".error").textContent = failure ?? "";
    const warns = details?.warning && !this.#record.answer.includes(details.warning);
    const notes = [!failure && noteOn(this.#record), warns && `Note: ${details.warning}.`];
    this.#part(".note").textContent = notes.filter(Boolean).join(" ");
    if (details) this.#showOutcome(details);
    return this.#answer.finish();
  }

  #showOutcome(details) {
    this.#part(".doubt").hidden = details.confidence !== "low" || details.finish_reason === "no_answer";
    if (details.unsupported?.length) this.#part(".doubt span").textContent = "What is underlined was not found in the sources.";
    this.#part(".retry").hidden = Boolean(this.#record.effort) || (details.confidence !== "low" && details.finish_reason !== "no_answer");
    this.#list(".closest", details.closest ?? [], (nearby) => this.#closestButton(nearby));
    this.#showDetails(details);
    offerFeedback(this.#part(".afterword"), this.#record, this.#context);
    this.#part(".afterword").hidden = false;
  }

  #part(selector) {
    return this.root.querySelector(selector);
  }

  #list(section, items, makeButton) {
    this.#part(section).hidden = !items.length;
    this.#part(`${section} .sources`).replaceChildren(...items.map((item) => element("li", {}, makeButton(item))));
  }

  #showSteps() {
    const lines = (this.#record.steps ?? []).map((step) => element("li", { dir: "auto" }, STEPS[step.tool](step)));
    updateChildren(this.#part(".steps"), lines);
  }

  #showSources() {
    this.#list(".cited", this.#record.sources, (source) => {
      const onclick = () => this.#open(source, statementsCiting(this.#record, source.n));
      const label = card(source, trailOf(source));
      return element("button", { className: "source", onclick }, element("b", {}, source.n), label);
    });
  }

  #citationButton(source, statement) {
    const ariaLabel = `Source ${source.n}: ${placeOf(source)}${source.superseded ? ", superseded" : ""}`;
    const onclick = () => this.#open(source, [statement()]);
    const className = source.superseded ? "citation old" : "citation";
    return element("button", { className, ariaLabel, title: ariaLabel, onclick }, element("span", {}, source.n));
  }

  #closestButton(nearby) {
    const onclick = () => this.#context.reader.showDocument(nearby);
    const label = card(nearby, ownTitle(nearby.doc_id, nearby.title));
    return element("button", { className: "source", onclick }, label);
  }

  #open(source, statements) {
    // A line of a list only names its document, so the mention is marked.
    const listed = this.#record.steps?.find(({ tool }) => tool === "list");
    this.#context.reader.showPassage(source, listed ? [listed.query] : statements, this.#record.question);
  }

  #showDetails(details) {
    const { total, ...stages } = details.timings_ms;
    this.#part("summary").textContent = `${duration(total)} · details`;
    const rows = [
      ...Object.entries(stages).map(([stage, ms]) => [stage, duration(ms)]),
      ["tokens", `${details.prompt_tokens} in, ${details.completion_tokens} out`],
      ["release", details.release],
      ["request", details.request_id],
    ];
    for (const [name, value] of rows) {
      this.#part("dl").append(element("div", {}, element("dt", {}, name), element("dd", {}, value)));
    }
  }
}

function noteOn({ answer, details, isStopped }) {
  if (!details) return isStopped ? NOTES.cancelled : "This answer was cut off.";
  return NOTES[details.finish_reason] ?? (!answer.trim() && "The model wrote no answer. Try asking in other words.");
}

function card(source, detail) {
  const [name, folder] = nameAndFolder(source.doc_id);
  const line = (className, text) => (text ? element("bdi", { className }, text) : "");
  const lines = [line("name", name), line("", detail), element("span", { className: "facts" }, ...factsOf(source)), line("folder", folder)];
  return element("span", { title: [source.doc_id, detail].filter(Boolean).join("\n") }, ...lines);
}

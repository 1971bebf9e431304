// Shows one question with its answer, sources and details.

import { ownTitle, placeOf, trailOf } from "../documents/names.js";
import { element, fromTemplate, updateChildren } from "../dom.js";
import { renderWithCitations, statementsCiting } from "./citations.js";
import { offerFeedback } from "./feedback.js";
import { renderMarkdown } from "./markdown.js";

const NOTES = {
  length: "The answer reached its length limit.",
  timeout: "The answer ran out of time.",
  cancelled: "Stopped.",
};

const duration = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);

export class Turn {
  root = fromTemplate("turn");
  #record;
  #context;
  #frame = null;

  constructor(record, context) {
    this.#record = record;
    this.#context = context;
    this.#part(".question").textContent = record.question;
    this.#showSources();
  }

  add(chunk) {
    const record = this.#record;
    record.answer += chunk.choices[0]?.delta.content ?? "";
    record.details = chunk.details ?? record.details;
    if (chunk.sources) {
      record.sources = chunk.sources;
      this.#showSources();
    }
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      updateChildren(this.#part(".answer"), renderMarkdown(record.answer));
    });
  }

  finish() {
    const { answer, details, error } = this.#record;
    cancelAnimationFrame(this.#frame);
    const button = (n, statement) => this.#citationButton(this.#record.sources[n - 1], statement);
    updateChildren(this.#part(".answer"), renderWithCitations(answer, details?.citations ?? [], button));
    this.#part(".answer").ariaBusy = "false";
    this.#part(".error").textContent = error ?? "";
    const note = error ? "" : NOTES[details?.finish_reason ?? "cancelled"];
    this.#part(".note").textContent = [note, details?.warning && `Note: ${details.warning}.`].filter(Boolean).join(" ");
    if (!details) return;
    this.#part(".doubt").hidden = details.confidence !== "low" || details.finish_reason === "no_answer";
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

  #showSources() {
    this.#list(".cited", this.#record.sources, (source) => {
      const onclick = () => this.#open(source, statementsCiting(this.#record, source.n));
      const label = card(placeOf(source), trailOf(source));
      return element("button", { className: "source", onclick }, element("b", {}, source.n), label);
    });
  }

  #citationButton(source, statement) {
    const ariaLabel = `Source ${source.n}: ${placeOf(source)}`;
    const onclick = () => this.#open(source, [statement]);
    return element("button", { className: "citation", ariaLabel, onclick }, element("span", {}, source.n));
  }

  #closestButton(nearby) {
    const onclick = () => this.#context.reader.showDocument(nearby);
    const label = card(nearby.doc_id, ownTitle(nearby.doc_id, nearby.title));
    return element("button", { className: "source", onclick }, label);
  }

  #open(source, statements) {
    this.#context.reader.showPassage(source, statements, this.#record.question);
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

function card(name, detail) {
  const lines = [name, detail].filter(Boolean);
  return element("span", { title: lines.join("\n") }, ...lines.map((line) => element("bdi", {}, line)));
}

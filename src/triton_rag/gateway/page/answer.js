// One question with its answer. Text from documents and the model only ever becomes text nodes.

const NOTES = {
  length: "The answer reached its token limit.",
  timeout: "The answer ran out of time.",
  cancelled: "Stopped.",
};

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const place = (source) => (source.page ? `${source.doc_id}, page ${source.page}` : source.doc_id);
const duration = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);

function showPassage(source) {
  const title = [...new Set([source.title, source.heading])].filter(Boolean).join(" › ");
  document.getElementById("passage-title").textContent = `[${source.n}] ${title}`;
  document.getElementById("passage-place").textContent = place(source);
  document.getElementById("passage-text").textContent = source.text;
  document.getElementById("passage").showModal();
}

function sourceButton(source, className, ...children) {
  const button = element("button", className, ...children);
  button.addEventListener("click", () => showPassage(source));
  return button;
}

export class Turn {
  text = "";
  #sources = [];

  constructor(question) {
    this.root = document.getElementById("turn").content.firstElementChild.cloneNode(true);
    this.#part(".question").textContent = question;
  }

  add(chunk) {
    if (chunk.sources) this.#showSources(chunk.sources);
    const piece = chunk.choices[0].delta.content;
    if (piece) {
      this.text += piece;
      this.#part(".answer").append(piece);
    }
    if (chunk.details) {
      this.#showCitations(chunk.details.citations);
      this.#showDetails(chunk.details);
      this.end(chunk.details.finish_reason);
    }
  }

  end(reason, error = "") {
    this.#part(".answer").setAttribute("aria-busy", "false");
    this.#part(".note").textContent = NOTES[reason] ?? "";
    this.#part(".error").textContent = error;
  }

  #part(selector) {
    return this.root.querySelector(selector);
  }

  #showSources(sources) {
    this.#sources = sources;
    for (const source of sources) {
      const parts = [element("b", "", source.n), element("bdi", "", place(source))];
      this.#part(".sources").append(element("li", "", sourceButton(source, "source", ...parts)));
    }
  }

  #showCitations(citations) {
    // The offsets count code points, which JavaScript's string indexes do not.
    const characters = Array.from(this.text);
    const between = (start, end) => characters.slice(start, end).join("");
    const nodes = [];
    let at = 0;
    for (const { end, sources, markers } of citations) {
      // The citation buttons replace the model's own markers.
      for (const [from, to] of markers) {
        nodes.push(between(at, from).trimEnd());
        at = to;
      }
      nodes.push(between(at, end));
      nodes.push(...sources.map((n) => this.#citation(this.#sources[n - 1])));
      at = end;
    }
    this.#part(".answer").replaceChildren(...nodes, between(at));
  }

  #citation(source) {
    const button = sourceButton(source, "citation", source.n);
    button.setAttribute("aria-label", `Source ${source.n}: ${place(source)}`);
    return button;
  }

  #showDetails(details) {
    const { total, ...stages } = details.timings_ms;
    this.#part("summary").textContent = `${duration(total)} · release ${details.release}`;
    const rows = [
      ...Object.entries(stages).map(([stage, ms]) => [stage, duration(ms)]),
      ["tokens", `${details.prompt_tokens} in, ${details.completion_tokens} out`],
    ];
    for (const [name, value] of rows) {
      this.#part("dl").append(element("div", "", element("dt", "", name), element("dd", "", value)));
    }
    this.#part("details").append(element("p", "", `Request ${details.request_id}`));
    if (details.warning) this.#part("details").before(element("p", "quiet", `Warning: ${details.warning}`));
    this.#part("details").hidden = false;
  }
}

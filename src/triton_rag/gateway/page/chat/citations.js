// Puts an answer's citation buttons into its Markdown. Placeholders carry them through the parser.

import { element } from "../dom.js";
import { renderMarkdown } from "./markdown.js";

// Unicode reserves this character for a program's internal use.
const FENCE = "\ufdd0";
const placeholder = (index) => `${FENCE}${index}${FENCE}`;
// A placeholder after these would break a table's row, an emphasis or a code fence.
const CLOSING_SYNTAX = /[\s|*_~`]/;

// The server's offsets count code points, which JavaScript's string indexes do not.
function slicer(text) {
  const characters = Array.from(text.replaceAll(FENCE, "\ufffd"));
  return (start, end) => characters.slice(start, end).join("");
}

export function statementsCiting({ answer, details }, n) {
  const citing = (details?.citations ?? []).filter(({ sources }) => sources.includes(n));
  return citing.map(({ start, end }) => slicer(answer)(start, end));
}

// `makeButton` takes a source's number and the statement that cites it.
export function renderWithCitations(answer, citations, makeButton) {
  const { text, cited } = withPlaceholders(answer, citations);
  const root = element("div", {}, ...renderMarkdown(text));
  const buttons = (each) => each.sources.map((n) => makeButton(n, each.statement));
  // A button inside code would be copied with it, so it follows the code.
  for (const code of root.querySelectorAll("code")) {
    const parts = code.textContent.split(FENCE);
    const inside = parts.filter((_, at) => at % 2).map((index) => cited[index]);
    if (!inside.length) continue;
    code.textContent = parts.filter((_, at) => at % 2 === 0).join("");
    const sources = [...new Set(inside.flatMap((each) => each.sources))];
    const following = buttons({ sources, statement: inside.map((each) => each.statement).join("\n") });
    if (code.matches("pre > code")) code.parentNode.after(element("p", { className: "code-sources" }, ...following));
    else code.after(...following);
  }
  for (const node of textNodes(root).filter((node) => node.data.includes(FENCE))) {
    node.replaceWith(...node.data.split(FENCE).flatMap((part, at) => (at % 2 ? buttons(cited[part]) : part || [])));
  }
  return [...root.childNodes];
}

// Only the markers that the server names are replaced, so other brackets stay as they are.
function withPlaceholders(answer, citations) {
  const [between, cited] = [slicer(answer), []];
  let [text, at] = ["", 0];
  for (const { start, end, sources, markers } of citations) {
    const cite = (numbers) => placeholder(cited.push({ sources: numbers, statement: between(start, end) }) - 1);
    let atEnd = sources;
    for (const [from, to] of markers) {
      text += between(at, from).replace(/ $/, "");
      at = to;
      // A marker inside a sentence, as in "according to [1], …", is part of its grammar.
      if (/\p{L}/u.test(between(to, end).replace(/[[【].*?[\]】]/g, ""))) {
        const named = sources.filter((n) => names(between(from, to), n));
        text += cite(named);
        atEnd = atEnd.filter((n) => !named.includes(n));
      }
    }
    text += between(at, end);
    at = end;
    let cut = text.length;
    while (cut && CLOSING_SYNTAX.test(text[cut - 1])) cut -= 1;
    text = text.slice(0, cut) + cite(atEnd) + text.slice(cut);
  }
  return { text: text + between(at), cited };
}

function names(marker, n) {
  const ranges = [...marker.matchAll(/(\d+)(?: ?[-–] ?(\d+))?/g)];
  return ranges.some(([, first, last = first]) => Number(first) <= n && n <= Number(last));
}

function textNodes(node) {
  return node instanceof Text ? [node] : [...node.childNodes].flatMap(textNodes);
}

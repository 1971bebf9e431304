// Puts an answer's citation buttons, and the marks on what its sources do not support, into its elements.

import { element } from "../dom.js";

const UNSUPPORTED = "Not found in the sources";
// Until the server has named the markers, or if it never does, these are taken for them. `delays[1]` is none.
const LIKELY_MARKER = /(?<![A-Za-z_])\[\d+(?:, ?\d+)*\](?!\()/g;
const SPACE = /[*_~`]*\s/y;

export function textNodes(node) {
  return node instanceof Text ? [node] : [...node.childNodes].flatMap(textNodes);
}

export function statementsCiting(record, n) {
  return spansOf(record).citations.filter(({ sources }) => sources.includes(n)).map(({ start, end }) => record.answer.slice(start, end));
}

// `makeButton` takes a source's number, and a function that gives the statement that cites it.
export function annotate(root, record, makeButton) {
  const { citations, unsupported } = spansOf(record);
  const spans = [...unsupported, ...citations.flatMap(({ start, end, markers }) => [[start, end], ...markers])];
  const pieces = cutAt(root, record.answer, new Set(spans.flat()));
  const within = ([start, end]) => pieces.filter(({ at }) => start <= at && at < end).map(({ node }) => node);
  for (const node of unsupported.flatMap(within).filter((node) => node.data.trim())) {
    const mark = element("mark", { className: "unsupported", title: UNSUPPORTED });
    node.replaceWith(mark);
    mark.append(node);
  }
  for (const { start, end, sources, markers } of citations) {
    // A button that was drawn during the stream stays, so it looks its statement up when it is pressed.
    const buttons = (numbers, at) => numbers.map((n) => makeButton(n, () => statementAt(record, at)));
    if (!markers.length) follow(within([start, end]).findLast((node) => node.data.trim()), buttons(sources, start));
    // The check may have chosen other sources than the LLM named. Those take the place of the wrong ones.
    const places = joined(markers, record.answer);
    const named = places.map((place) => sources.filter((n) => names(record.answer.slice(...place), n)));
    const unnamed = sources.filter((n) => !named.flat().includes(n));
    if (named.every((some) => some.length)) named.at(-1)?.push(...unnamed);
    places.forEach((place, at) => {
      const [first, ...others] = within(place);
      if (!first || first.parentNode.closest("code")) return;
      first.replaceWith(...buttons([named[at], unnamed, sources].find((some) => some.length), place[0]));
      others.forEach((node) => node.remove());
    });
  }
}

// Makes one place of `[1], [2]`, so that no comma is left over where a source is dropped.
function joined(markers, answer) {
  const places = [];
  for (const [start, end] of markers) {
    const last = places.at(-1);
    if (last && /^[,; ]*(and )?$/.test(answer.slice(last[1], start))) last[1] = end;
    else places.push([start, end]);
  }
  return places;
}

// Returns `citations` and `unsupported` in JavaScript's string indexes. The server counts code points.
function spansOf({ answer, details, sources }) {
  if (!details) return { citations: likelyCitations(answer, sources.length), unsupported: [] };
  const indexes = [0];
  for (const character of answer) indexes.push(indexes.at(-1) + character.length);
  const moved = (span) => span.map((offset) => indexes[offset]);
  const citations = details.citations.map(({ start, end, sources, markers }) => {
    return { start: indexes[start], end: indexes[end], sources, markers: markers.map(moved) };
  });
  return { citations, unsupported: (details.unsupported ?? []).map(moved) };
}

function likelyCitations(answer, sourceCount) {
  return [...answer.matchAll(LIKELY_MARKER)].flatMap(({ 0: marker, index }) => {
    const [sources, end] = [marker.match(/\d+/g).map(Number), index + marker.length];
    const start = Math.max(answer.lastIndexOf(". ", index - 3), answer.lastIndexOf("\n", index)) + 1;
    return sources.every((n) => 1 <= n && n <= sourceCount) ? [{ start, end, sources, markers: [[index, end]] }] : [];
  });
}

function statementAt(record, at) {
  const citation = spansOf(record).citations.find(({ start, end }) => start <= at && at < end);
  return citation ? record.answer.slice(citation.start, citation.end) : "";
}

// Splits the text nodes at these places in the answer, and returns each `node` with the place that it is `at`.
// Parsing only ever takes characters away, so those that are shown can be found in the answer in order.
function cutAt(root, answer, cuts) {
  const pieces = [];
  let next = 0;
  for (let node of textNodes(root)) {
    for (let index = 0; index < node.length; index += 1) {
      const at = placeOf(node.data[index], answer, next);
      let crossesCut = false;
      for (; next <= at; next += 1) crossesCut ||= cuts.has(next);
      if (index && crossesCut) [node, index] = [node.splitText(index), 0];
      if (!index) pieces.push({ node, at: Math.max(at, 0) });
    }
  }
  return pieces;
}

// Space that the parser added, as for a tab, goes with the character before it.
function placeOf(character, answer, from) {
  SPACE.lastIndex = from;
  const found = character.trim() ? answer.indexOf(character, from) : SPACE.test(answer) ? SPACE.lastIndex - 1 : -1;
  return found < 0 ? from - 1 : found;
}

// A button inside code would be copied with it, so it follows the code. Headings get none.
function follow(node, buttons) {
  if (!node || node.parentNode.closest("th, h3, h4, h5, h6")) return;
  const block = node.parentNode.closest("pre");
  if (!block) return (node.parentNode.closest("code") ?? node).after(...buttons);
  if (!block.nextElementSibling?.matches(".code-sources")) block.after(element("p", { className: "code-sources" }));
  const row = block.nextElementSibling;
  row.append(...buttons.filter((button) => ![...row.children].some((other) => other.isEqualNode(button))));
}

function names(marker, n) {
  const ranges = [...marker.matchAll(/(\d+)(?: ?[-–] ?(\d+))?/g)];
  return ranges.some(([, first, last = first]) => Number(first) <= n && n <= Number(last));
}

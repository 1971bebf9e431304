// Turns the tree that the gateway parsed from an answer's Markdown into elements.

import { element } from "../dom.js";

const ALIGNMENTS = { "text-align:center": "centered", "text-align:right": "right" };
const PROSE = /^(p|h\d|th|td|blockquote)$/;

export function buildNodes(tree) {
  const nodes = tree.filter(Boolean).map(buildNode);
  numberSteps(nodes);
  return nodes;
}

function buildNode(node) {
  if (typeof node === "string") return new Text(node);
  const [tag, { style, number }, children] = node;
  // The page's title and the question are the first two levels of headings.
  const made = element(tag.replace(/(?<=^h)\d/, (level) => Math.min(Number(level) + 2, 6)), {}, ...buildNodes(children));
  if (PROSE.test(tag)) made.dir = "auto";
  if (tag === "ol" || tag === "ul") made.dir = directionOf(made);
  if (tag === "pre") made.tabIndex = 0;
  if (style) made.className = ALIGNMENTS[style] ?? "";
  if (number !== undefined) made.value = number;
  return tag === "table" ? scrollable(made) : made;
}

export const scrollable = (table) => element("div", { className: "table", tabIndex: 0 }, table);

// Each item shows its own number, since "step 4" may mean step 4 of a document. But `1. 1. 1.` counts up,
// also across the code and the bullets that a model did not indent far enough.
function numberSteps(siblings) {
  let [written, shown] = [null, null];
  for (const block of siblings) {
    if (!["OL", "UL", "PRE"].includes(block.nodeName)) written = null;
    for (const item of block.nodeName === "OL" ? block.children : []) {
      shown = item.value === written ? shown + 1 : item.value;
      [written, item.value] = [item.value, shown];
    }
  }
}

// `dir="auto"` would skip the paragraphs inside, which have a `dir` of their own.
function directionOf(list) {
  return /^\P{L}*[\p{Script=Arabic}\p{Script=Hebrew}]/u.test(list.textContent) ? "rtl" : "ltr";
}

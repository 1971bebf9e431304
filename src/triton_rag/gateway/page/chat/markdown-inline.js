// Turns code and emphasis within a line into elements. Links, images and HTML are left as the text they are.
//
// This is stricter than CommonMark, which would eat parts of `2*3*4`, `/tmp/*.log`, `__init__` and `\\server`.

import { element } from "../dom.js";

const INSIDE = "(?:`[^`\\n]*`|\\\\.|[^`\\\\\\n])+?";
const around = (name, mark, opens, closes) =>
  `(?<![A-Za-z0-9*_/])${mark}(?=${opens})(?<${name}>${INSIDE})(?<=${closes})${mark}(?![A-Za-z0-9*_])`;
const WORD_START = "[\\p{L}\\p{N}`\"“'(\\[]";
const SPAN = new RegExp(
  [
    "(?<!\\w:)\\\\(?<escaped>[*_`])",
    "(?<!`)(?<ticks>`+)(?<code>[^`\\n](?:.*?[^`\\n])??)\\k<ticks>(?!`)",
    around("both", "\\*\\*\\*", "\\S", "\\S"),
    around("strong", "\\*\\*", "[^\\s/]", "[^\\s/]"),
    around("starred", "\\*", WORD_START, "[^\\s*/]"),
    `(?<!\\S)${around("underscored", "_", WORD_START, "[^\\s_]")}`,
    around("struck", "~~", "\\S", "\\S"),
  ].join("|"),
  "gu",
);

export function renderInline(text) {
  const nodes = [];
  let at = 0;
  for (const match of text.matchAll(SPAN)) {
    nodes.push(text.slice(at, match.index), renderSpan(match.groups));
    at = match.index + match[0].length;
  }
  return [...nodes, text.slice(at)].filter(Boolean);
}

function renderSpan({ escaped, code, both, strong, starred, underscored, struck }) {
  const wrap = (tag, text) => element(tag, {}, ...renderInline(text));
  if (escaped) return escaped;
  if (code) return element("code", {}, code.replace(/^ (.*\S.*) $/, "$1"));
  if (both) return element("em", {}, wrap("strong", both));
  if (strong) return wrap("strong", strong);
  if (struck) return wrap("s", struck);
  return wrap("em", starred ?? underscored);
}

// Turns the blocks of an answer's Markdown into elements. It also takes an answer that is not finished yet.

import { element } from "../dom.js";
import { renderInline } from "./markdown-inline.js";

const FENCE = /^( *)(`{3,}(?!.*`)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])( *\1){2,} *$/;
const QUOTE = /^ {0,3}>( |$)/;
const ITEM = /^( *)(?:[-*+•]|(\d{1,3})[.)])(?: +|$)/;
const DELIMITER_CELL = /^:?-+:?$/;
const CELL = /(?:`[^`]*`|\\.?|[^|\\])*\|/g;
const MAX_DEPTH = 12;

// Each takes the lines from a block's first on. It returns the element and its number of lines, or nothing.
const BLOCKS = [codeBlock, heading, rule, quote, list, table];

export function renderMarkdown(text) {
  return blocks(text.split(/\r?\n/), 0);
}

function blocks(lines, depth) {
  const made = [];
  let paragraph = [];
  const endParagraph = () => {
    if (paragraph.length) made.push(prose("p", paragraph.join("\n")));
    paragraph = [];
  };
  for (let at = 0; at < lines.length; ) {
    const [block, length] = (depth < MAX_DEPTH && firstBlock(lines.slice(at), depth)) || [null, 1];
    if (block || !lines[at].trim()) endParagraph();
    else paragraph.push(lines[at].trimEnd());
    if (block) made.push(block);
    at += length;
  }
  endParagraph();
  return made;
}

function firstBlock(lines, depth) {
  for (const read of BLOCKS) {
    const found = read(lines, depth + 1);
    if (found) return found;
  }
}

const prose = (tag, text) => element(tag, { dir: "auto" }, ...renderInline(text));
const indentOf = (line) => line.search(/[^ ]|$/);
const outdent = (line, columns) => line.slice(Math.min(columns, indentOf(line)));

function takeWhile(lines, belongs) {
  const end = lines.findIndex((line) => !belongs(line));
  return end < 0 ? lines : lines.slice(0, end);
}

function codeBlock([first, ...rest]) {
  const [, indent, fence] = FENCE.exec(first) ?? [];
  if (!fence) return;
  const closing = new RegExp(`^\\s*${fence}+\\s*$`);
  const lines = takeWhile(rest, (line) => !closing.test(line));
  const code = element("code", {}, lines.map((line) => outdent(line, indent.length)).join("\n"));
  return [element("pre", { tabIndex: 0 }, code), lines.length + 2];
}

function heading([first]) {
  const [, hashes, text] = HEADING.exec(first) ?? [];
  // The page's title and the question are the first two levels.
  return hashes && [prose(`h${Math.min(hashes.length + 2, 6)}`, text), 1];
}

function rule([first]) {
  return RULE.test(first) && [element("hr"), 1];
}

function quote(lines, depth) {
  const inside = takeWhile(lines, (line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, ""));
  return inside.length && [element("blockquote", { dir: "auto" }, ...blocks(inside, depth)), inside.length];
}

function list(lines, depth) {
  const [items, isNumbered] = [[], Boolean(ITEM.exec(lines[0])?.[2])];
  let at = 0;
  for (let found; (found = ITEM.exec(lines[at] ?? "")) && Boolean(found[2]) === isNumbered; ) {
    const [marker, indent, number] = found;
    // Models indent less than the standard asks, so two spaces put a line inside any item.
    const rest = takeWhile(lines.slice(at + 1), (line) => !line.trim() || indentOf(line) >= indent.length + 2);
    const inside = [lines[at].slice(marker.length), ...rest.map((line) => outdent(line, marker.length))];
    // Each item shows its own number, since "step 4" may mean step 4 of a document.
    items.push(element("li", isNumbered ? { value: Number(number) } : {}, ...blocks(inside, depth)));
    at += inside.length;
  }
  return at && [element(isNumbered ? "ol" : "ul", { dir: directionOf(items[0]) }, ...items), at];
}

// `dir="auto"` would skip the paragraphs inside, which have a `dir` of their own.
function directionOf(item) {
  return /^\P{L}*[\p{Script=Arabic}\p{Script=Hebrew}]/u.test(item.textContent) ? "rtl" : "ltr";
}

function table([header, delimiters = "", ...rest]) {
  const columns = cellsOf(delimiters);
  if (!header.includes("|") || !delimiters.includes("|") || !columns.every((cell) => DELIMITER_CELL.test(cell))) return;
  const rows = takeWhile(rest, (line) => line.includes("|"));
  const row = (tag, line) => {
    const cells = cellsOf(line).map((text, at) => {
      const cell = prose(tag, text.replaceAll("\\|", "|"));
      if (columns[at]?.endsWith(":")) cell.className = columns[at].startsWith(":") ? "centered" : "right";
      return cell;
    });
    return element("tr", {}, ...cells);
  };
  const parts = [element("thead", {}, row("th", header)), element("tbody", {}, ...rows.map((line) => row("td", line)))];
  return [element("div", { className: "table", tabIndex: 0 }, element("table", {}, ...parts)), rows.length + 2];
}

function cellsOf(line) {
  const closed = `${line.trim().replace(/^\|/, "").replace(/(?<!\\)\|$/, "")} |`;
  return closed.match(CELL).map((cell) => cell.slice(0, -1).trim());
}

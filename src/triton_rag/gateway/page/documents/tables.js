// Shows a document's text with its tables as tables. In the text, a row is a line of cells between bars,
// and each value may follow its column's label, as in `Item: Bank loan | 2024: $900`.

import { scrollable } from "../chat/markdown.js";
import { element } from "../dom.js";

const BAR = /(?<=^|\s)\|(?=\s|$)|^\||\|$/g;
const LABEL = /^(.{1,100}?): /;
const RULE = /^[\s|:-]+$/;

// `show` returns the nodes for a stretch of the text, from its start to its end.
export function withTables(text, show) {
  const nodes = [];
  let at = 0;
  for (const rows of runsOfRows(text)) {
    const grid = rows.at(-1).isLabelled ? byLabel(rows) : byPosition(rows);
    if (!grid) continue;
    const cell = (tag, span) => element(tag, { dir: "auto" }, ...(span ? show(span.start, span.end) : []));
    const line = (tag, cells) => element("tr", {}, ...cells.map((span) => cell(tag, span)));
    const table = element("table", {}, ...(grid.header ? [line("th", grid.header)] : []), ...grid.rows.map((row) => line("td", row)));
    nodes.push(...show(at, at + text.slice(at, rows[0].start).trimEnd().length), scrollable(table));
    at = text.length - text.slice(rows.at(-1).end).trimStart().length;
  }
  return [...nodes, ...show(at, text.length)];
}

// Returns the runs of neighbouring rows. Rows with labels may have a header row before them.
function runsOfRows(text) {
  const runs = [[]];
  let isCode = false;
  for (const { 0: line, index } of text.matchAll(/^.*\S.*$/gm)) {
    if (/^\s*(```|~~~)/.test(line)) isCode = !isCode;
    const cells = isCode ? [] : cellsOf(line, index);
    const row = { cells, start: index, end: index + line.length, isRule: RULE.test(line) };
    row.isLabelled = Boolean(cells.at(-1)?.label) && cells.slice(1).every((cell) => cell.label);
    const run = runs.at(-1);
    const isHeaded = run.length === 1 && cells.every(({ label }) => !label || run[0].cells.some((cell) => cell.text === label.text));
    const fits = !run.length || run.at(-1).isLabelled === row.isLabelled || (row.isLabelled && isHeaded);
    if (cells.length < 2) runs.push([]);
    else if (fits) run.push(row);
    else runs.push([row]);
  }
  return runs.filter((run) => run.length);
}

function cellsOf(line, lineStart) {
  const bars = [-1, ...[...line.matchAll(BAR)].map(({ index }) => index), line.length];
  return bars.slice(1).map((bar, at) => {
    const padded = line.slice(bars[at] + 1, bar);
    const [text, start] = [padded.trim(), lineStart + bar - padded.trimStart().length];
    const [labelled, name] = LABEL.exec(text) ?? [];
    const label = name && { text: name, start, end: start + name.length };
    const value = { start: start + (labelled?.length ?? 0), end: start + text.length };
    return { text, start, end: value.end, label, value };
  });
}

// A row leaves out its empty cells, so only the label says which column a value is in.
function byLabel(rows) {
  const columns = new Map();
  const keyed = rows.map(({ cells, isLabelled }) => {
    const row = new Map();
    for (const cell of cells) {
      const heading = isLabelled ? cell.label : cell;
      let key = heading?.text ?? "";
      while (row.has(key)) key += "\n";
      row.set(key, cell.value);
      if (!columns.has(key)) columns.set(key, heading);
    }
    return row;
  });
  // The name of a section has no label, and comes first.
  const keys = [...columns.keys()].sort((a, b) => Boolean(a) - Boolean(b));
  const values = keyed.filter((_, at) => rows[at].isLabelled).map((row) => keys.map((key) => row.get(key)));
  return { header: keys.map((key) => columns.get(key)), rows: values };
}

// Rows of different lengths stay text, since a value could end up under the wrong header.
function byPosition(all) {
  const rows = all.filter(({ isRule }) => !isRule).map(({ cells }) => cells);
  if (rows.length < 2 || rows.some((cells) => cells.length !== rows[0].length)) return null;
  const filled = rows.map((cells) => cells.filter((_, column) => rows.some((row) => row[column].text)));
  return all[1].isRule ? { header: filled[0], rows: filled.slice(1) } : { rows: filled };
}

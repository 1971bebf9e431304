// Names a document, and a place in it.

import { element } from "../dom.js";

// The page, the date and whether there is a newer version, as elements.
export function factsOf({ page, date, superseded }) {
  const facts = [page && element("span", {}, `page ${page}`), date && element("time", { dateTime: date }, date.slice(0, 10))];
  return [...facts, superseded && element("strong", { className: "superseded" }, "Superseded")].filter(Boolean);
}

// Returns a file's own name, and its folder if it has one. The name goes first, since neighbours share the rest.
export const nameAndFolder = (id) => /^(.*\/(?=.))?(.*)$/s.exec(id).slice(1).reverse();

export const placeOf = (source) => (source.page ? `${source.doc_id}, page ${source.page}` : source.doc_id);

// A group of one person is named by their address.
export const audienceOf = (groups) => [groups].flat().map((group) => group.replace(/^user:/, "")).join(", ");

// A document with no title is given its file's name as one, which says nothing beside its id.
export function ownTitle(id, title) {
  const stem = id.split("/").pop().replace(/\.[^.]*$/, "");
  return [id, stem].includes(title) ? "" : title;
}

// Starts with the passage's own heading, which tells it from its neighbours even where the line is cut short.
export function trailOf({ doc_id, title, heading, query }) {
  if (query) return query;
  return [...new Set([ownTitle(doc_id, title), ...heading.split(" > ")])].filter(Boolean).reverse().join(" · ");
}

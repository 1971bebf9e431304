"""Answers "Which documents mention X?" from the index. No LLM copies the list, so none can drop a line."""

from collections.abc import Sequence
from typing import Any

from triton_rag.rag.model import Candidate, Listing
from triton_rag.rag.question.lists import AskedList
from triton_rag.text.markdown import as_code, as_text


def why_not_listed(asked: AskedList, listing: Listing | None, has_schema: bool) -> str:
    """Returns nothing if the listing answers the question."""
    if asked.is_negated:
        return "only the documents that do mention something can be listed"
    if listing is None:
        return 'a whole list of documents needs the effort "auto" or "thorough"'
    if has_schema:
        return "a whole list of documents cannot follow a json_schema"
    # Several words may be a description, or two names.
    if not listing.total and (asked.is_subject or " " in asked.phrase or not listing.is_whole):
        return f"no document was found with the very words “{asked.phrase}”, so ask for one word or name"
    return ""


def word_listing(asked: AskedList, listing: Listing) -> tuple[str, list[dict[str, Any]]]:
    """Returns the answer and its citations. Its sources are the listing's passages."""
    count = f"{'' if listing.is_whole else 'At least '}{listing.total or 'No'}"
    verb = "documents mention" if listing.total > 1 else "document mentions"
    text = f"{count} {verb} “{as_text(asked.phrase)}”"
    text += ", of all that you may see" if asked.is_narrowed else ""
    if len(listing.passages) < listing.total:
        text += f". The list is cut short at the {len(listing.passages)} that mention it most"
    text, citations = text + (":\n" if listing.total else "."), []
    for n, name in enumerate(_names(listing.passages), 1):
        start, text = len(text) + len("\n- "), f"{text}\n- {name} [{n}]"
        citations.append(citation(text, start, n))
    return text, citations


def citation(text: str, start: int, source: int) -> dict[str, Any]:
    """Cites a source from `start` to the end of a text, which ends in that source's marker."""
    marker = [len(text) - len(f"[{source}]"), len(text)]
    return {"start": start, "end": len(text), "sources": [source], "method": "marker", "markers": [marker]}


def _names(passages: Sequence[Candidate]) -> list[str]:
    several = len({each.collection for each in passages}) > 1
    return [
        as_code(each.passage.doc_id)
        + (f" in {as_text(each.collection)}" if several else "")
        + (f": {as_text(each.passage.title)}" if each.passage.title not in each.passage.doc_id else "")
        + " (superseded)" * each.superseded
        for each in passages
    ]

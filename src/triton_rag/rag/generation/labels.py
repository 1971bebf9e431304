"""Tells the LLM which document each source is from, and when, in few tokens."""

import re
from collections.abc import Iterator, Sequence

from triton_rag.rag.model import Candidate
from triton_rag.text.paths import is_path
from triton_rag.text.words import words
from triton_rag.types import Passage

_HEADING_LINE = re.compile(r"#{1,6} +(.+)\s+(?=\S)")
_RELATIVE_LINK = re.compile(r"(?<![\w\]])\[([^\[\]\n]+)\]\((?:[\w./-]+\.md)?(?:#[\w-]+)?\)")


def passage_fields(sources: Sequence[Candidate]) -> Iterator[dict[str, str | int]]:
    """Yields the fields of the template's `passage` for each source."""
    dates_differ = len({source.date for source in sources}) > 1
    called = {source.document: source.called for source in sources if source.called}
    for n, source in enumerate(sources, 1):
        passage = source.passage
        trail = list(dict.fromkeys(filter(None, [passage.title, *passage.heading.split(" > ")])))
        title, old = " > ".join(trail), ["superseded"] * source.superseded
        # A day on which all the files were copied says nothing.
        is_telling = dates_differ or not str(passage.metadata.get("modified")).startswith(str(source.date))
        about = [called.get(source.document, "")]
        about += [passage.doc_id] * is_path(passage.doc_id) + [source.date or ""] * is_telling
        is_continued = n > 1 and sources[n - 2].document == source.document
        yield {
            "n": n,
            "label": _with_notes(trail[-1], old)
            if is_continued and trail
            else _with_notes(title, about + old),
            "title": _with_notes(title, old),
            "doc_id": passage.doc_id,
            "date": source.date or "",
            "text": _shortened(passage, trail),
        }


def _with_notes(title: str, notes: list[str]) -> str:
    listed = ", ".join(filter(None, notes))
    return f"{title} ({listed})" if title and listed else title or listed


def _shortened(passage: Passage, trail: list[str]) -> str:
    """Leaves out the headings that the label has, and links that would lead nowhere from an answer."""
    text, labelled = passage.text, [words(heading) for heading in trail]
    while (line := _HEADING_LINE.match(text)) and words(line[1]) in labelled:
        text = text[line.end() :]
    return text if passage.continues or "`" in text else _RELATIVE_LINK.sub(r"\1", text)

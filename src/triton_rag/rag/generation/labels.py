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
    # A day on which all the files were copied says nothing.
    changed = {str(source.passage.metadata.get("modified"))[:10] for source in sources}
    copied = changed if len(changed) == 1 else set()
    called = {source.document: source.called for source in sources if source.called}
    for n, source in enumerate(sources, 1):
        passage = source.passage
        trail = _trail(passage)
        title, old = " > ".join(trail), ["superseded"] * source.superseded
        about = [called.get(source.document, "")]
        about += [passage.doc_id] * is_path(passage.doc_id) + [source.date or ""] * (
            source.date not in copied
        )
        # A document is named once for a run of its sources.
        is_continued = n > 1 and sources[n - 2].document == source.document and trail[1:]
        label = _with_notes(" > ".join(trail[1:]), old) if is_continued else _with_notes(title, about + old)
        yield {
            "n": n,
            "label": label,
            "title": _with_notes(title, old),
            "doc_id": passage.doc_id,
            "date": source.date or "",
            "text": _shortened(passage),
        }


def _trail(passage: Passage) -> list[str]:
    """Returns the title and the headings, without a heading that has no word of its own."""
    trail: list[str] = []
    for label in filter(None, [passage.title, *passage.heading.split(" > ")]):
        if not trail or not set(words(label)) <= set(words(trail[-1])):
            trail.append(label)
    return trail


def _with_notes(title: str, notes: list[str]) -> str:
    listed = ", ".join(filter(None, notes))
    return f"{title} ({listed})" if title and listed else title or listed


def _shortened(passage: Passage) -> str:
    """Leaves out the headings that the label has, and links that would lead nowhere from an answer."""
    text, labelled = (
        passage.text,
        [words(heading) for heading in (passage.title, *passage.heading.split(" > "))],
    )
    while (line := _HEADING_LINE.match(text)) and words(line[1]) in labelled:
        text = text[line.end() :]
    return text if passage.continues or "`" in text else _RELATIVE_LINK.sub(r"\1", text)

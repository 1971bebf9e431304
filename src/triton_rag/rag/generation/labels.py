"""Tells the LLM which document each source is from, and when, in few tokens."""

import re
from collections.abc import Iterator, Sequence

from triton_rag.rag.model import Candidate
from triton_rag.text.paths import is_path
from triton_rag.text.words import words
from triton_rag.types import Passage

_OPENING_HEADINGS = re.compile(r"(#{1,6} .+\s+)+")


def passage_fields(sources: Sequence[Candidate]) -> Iterator[dict[str, str | int]]:
    """Yields the fields of the template's `passage` for each source."""
    # A day on which all the files were copied says nothing.
    changed = {str(source.passage.metadata.get("modified"))[:10] for source in sources}
    copied = changed if len(changed) == 1 else set()
    called = {source.document: source.called for source in sources if source.called}
    for n, source in enumerate(sources, 1):
        passage = source.passage
        trail = _trail(passage)
        title = " > ".join(dict.fromkeys(filter(None, [passage.title, passage.heading])))
        old = ["superseded"] * source.superseded
        about = [called.get(source.document, "")]
        about += [passage.doc_id] * is_path(passage.doc_id) + [source.date or ""] * (
            source.date not in copied
        )
        # A document is named once for a run of its sources.
        if n > 1 and sources[n - 2].document == source.document:
            label = _with_notes(" > ".join(each for each in trail if each != passage.title), old)
        else:
            label = _with_notes(" > ".join(trail), about + old)
        yield {
            "n": n,
            "label": label,
            "title": _with_notes(title, old),
            "doc_id": passage.doc_id,
            "date": source.date or "",
            "text": passage.text,
        }


def _trail(passage: Passage) -> list[str]:
    """Returns the title and the headings, but none that opens the text or has no word of its own."""
    opening = _OPENING_HEADINGS.match(passage.text)
    in_text = [words(line) for line in opening[0].splitlines()] if opening else []
    trail: list[str] = []
    for label in filter(None, [passage.title, *passage.heading.split(" > ")]):
        if words(label) not in in_text and not (trail and set(words(label)) <= set(words(trail[-1]))):
            trail.append(label)
    return trail


def _with_notes(title: str, notes: list[str]) -> str:
    listed = ", ".join(filter(None, notes))
    return f"{title} ({listed})" if title and listed else title or listed

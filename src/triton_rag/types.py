"""Passages and search hits, which every layer passes around."""

from typing import Any, NamedTuple

import msgspec


class Hit(NamedTuple):
    """`row` numbers a release's passages from 0, and means nothing in another release."""

    row: int
    score: float


class Passage(msgspec.Struct, kw_only=True):
    doc_id: str
    title: str
    heading: str
    # Exactly the document's extracted text from `start` to `end`.
    text: str
    start: int
    end: int
    page: int | None
    metadata: dict[str, Any]
    # The white space between the previous passage and this one. It is empty if they touch or overlap, or
    # if this is the document's first, and None if the index did not record it.
    gap: str | None = None
    # Whether this begins inside a list, table or code block that began in an earlier passage.
    continues: bool = False


def searchable_text(title: str, heading: str, text: str) -> str:
    """What the encoder, the keyword index and the reranker read for a passage."""
    return "\n".join(filter(None, (title, "" if heading == title else heading, text)))

"""What the question log knows of one answer."""

from typing import Any, Literal

import msgspec

Rating = Literal["up", "down"]


class ShownDocument(msgspec.Struct, frozen=True):
    collection: str
    doc_id: str


class Transcript(msgspec.Struct, frozen=True, kw_only=True):
    question: str
    # Earlier answers are left out, because `purge` could not tell which documents they quote.
    earlier_questions: list[str]
    answer: str
    # Its statements that the sources do not support, and the sources as the LLM read them.
    unsupported: list[str] = []
    sources: list[str] = []


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    request_id: str
    # When the question arrived, in Unix time.
    time: float
    # Tells the caller from every other one, even from a later key with the same name.
    account: str | None
    # The names of the caller's key and user.
    key: str | None
    user: str | None
    collections: list[str]
    release: str | None
    finish_reason: str
    confidence: str | None
    # As in the answer's `details`.
    checks: dict[str, Any] = {}
    # Those of the sources or, for a refusal, the closest ones.
    documents: list[ShownDocument]
    # This is None unless `question_log.enabled` was set.
    transcript: Transcript | None
    rating: Rating | None = None
    comment: str = ""

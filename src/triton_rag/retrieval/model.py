"""What the retrieval steps take and give."""

from typing import Any, Literal

import msgspec

from triton_rag.index.model import Passage


class Message(msgspec.Struct, frozen=True):
    role: Literal["user", "assistant"]
    content: str


class Question(msgspec.Struct, kw_only=True):
    text: str
    history: list[Message] = []
    collection: str | None = None
    filter: dict[str, Any] = {}
    # The caller's groups. A document that names groups is shown only to those.
    groups: list[str] = []
    max_passages: int | None = None


class Candidate(msgspec.Struct, kw_only=True):
    passage: Passage
    # Orders the candidates, and is what `sources` shows.
    score: float


class Retrieved(msgspec.Struct, kw_only=True):
    """Travels between steps as JSON."""

    collection: str
    release: str
    # Best first.
    candidates: list[Candidate]

"""What the retrieval steps take and give."""

from typing import Any, Literal

import msgspec

from triton_rag.types import Passage


class Message(msgspec.Struct, frozen=True):
    role: Literal["user", "assistant"]
    content: str


class Question(msgspec.Struct, kw_only=True):
    text: str
    history: list[Message] = []
    # The history's system messages.
    instructions: str = ""
    collection: str | None = None
    filter: dict[str, Any] = {}
    # The caller's groups. A document that names groups is shown only to those. None sees all.
    groups: list[str] | None = []
    max_passages: int | None = None


class Candidate(msgspec.Struct, kw_only=True):
    passage: Passage
    # Orders the candidates, and is what `sources` shows.
    score: float
    # The reranker's logit, which unlike `score` compares across questions. None if it was not reranked.
    relevance: float | None = None


class Retrieved(msgspec.Struct, kw_only=True):
    """Travels between steps as JSON."""

    collection: str
    release: str
    # Best first.
    candidates: list[Candidate]
    # For the caller: why these results may be worse than usual.
    warning: str | None = None

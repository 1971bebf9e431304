"""What a generator takes: a prompt, and the options that steer the answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

import msgspec

from triton_rag.errors import InvalidRequest, RagError
from triton_rag.rag.model import Candidate

# Pairs of a role and its text.
Chat = Sequence[tuple[str, str]]


class ContextTooLong(InvalidRequest):
    """The prompt leaves no room for an answer in the model's context."""

    code = "context_length_exceeded"


class NoLlm(InvalidRequest):
    """The pipeline serves search alone."""

    code = "no_llm"

    def __init__(self) -> None:
        super().__init__('this pipeline only searches, since llm.engine is "none"; nothing can write answers')


class NoOdds(RagError):
    """The engine or the LLM server cannot report the odds of a token."""


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """A local engine reads `ids`, and a hosted LLM reads `messages`. The other one is empty."""

    ids: list[int] = field(default_factory=list)
    messages: Chat = ()
    # The prompt's length, which is an estimate for a hosted LLM.
    tokens: int
    # Whether a reasoning model may think before it answers.
    thinking: bool = False
    # Exactly those in the prompt, numbered from 1 in this order.
    candidates: list[Candidate] = field(default_factory=list)
    # The answer's limit, for which the prompt leaves room.
    max_tokens: int = 1


class Sampling(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The defaults ask for a plain, greedy answer."""

    temperature: float = 0.0
    top_p: float = 1.0
    # 0 allows every token.
    top_k: int = 0
    seed: int = 0
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    repetition_penalty: float = 1.0
    stop_words: list[str] = []
    # The schema that the answer must follow, as JSON text.
    json_schema: str | None = None


def alternating(chat: Chat) -> Chat:
    """Merges neighbouring turns of one role, since many chat templates refuse them."""
    return [(role, "\n\n".join(text for _, text in turns)) for role, turns in groupby(chat, itemgetter(0))]

"""Defines a generator, which takes a prompt and options, and yields text.

`LocalGenerator` has an engine's token ids beneath it, and `HostedGenerator` calls another server.
"""

import math
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from triton_rag.rag.generation.model import Prompt, Sampling


@dataclass(frozen=True, kw_only=True)
class Written:
    """A finished answer."""

    text: str
    # What a reasoning model wrote before it.
    reasoning: str
    finish_reason: str | None
    prompt_tokens: int
    completion_tokens: int
    # By `time.monotonic()`.
    first_token_time: float | None = None


class Completion(Protocol):
    """An answer that is being written. Either iterate over it or wait for it, and then read its result."""

    async def begin(self) -> bool:
        """Waits until the LLM has taken the job, and raises if it cannot. False means that it refuses."""

    def __aiter__(self) -> AsyncIterator[str]:
        """Yields the answer in pieces, of which some may be empty."""

    async def wait(self) -> None:
        """Waits for the whole answer, which is less work than reading its pieces."""

    def abort(self, reason: str) -> None:
        """Ends the answer where it is, and frees the LLM's slot. Does nothing to a finished one."""

    def result(self) -> Written: ...


class Generator(Protocol):
    """Every method is called on the same event loop."""

    async def submit(self, prompt: Prompt, sampling: Sampling) -> Completion:
        """Starts an answer, without waiting for the LLM."""

    async def odds(self, prompt: Prompt, words: Sequence[str]) -> list[float]:
        """Returns the probability that the answer's first token is each word, or raises `NoOdds`.

        A word that is not among the likeliest tokens gets 0. Cancelling this frees the LLM's slot.
        """

    async def close(self) -> None:
        """Fails the answers that are still being written."""


def word_odds(logprobs: Sequence[tuple[str, float]], words: Sequence[str]) -> list[float]:
    """Adds up the tokens that spell each word, in any case and with any space around it."""
    return [
        math.fsum(math.exp(logprob) for text, logprob in logprobs if text.strip().lower() == word.lower())
        for word in words
    ]

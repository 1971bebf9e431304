"""The generator over an OpenAI-compatible server."""

import asyncio
import contextlib
import random
import re
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

from triton_rag.engines.interface import LIKELIEST_TOKENS
from triton_rag.errors import Overloaded, RagError, Unavailable
from triton_rag.rag.generation.answer import AnswerText
from triton_rag.rag.generation.generator import Written, word_odds
from triton_rag.rag.generation.hosted.cuts import PromptCuts
from triton_rag.rag.generation.hosted.protocol import Choice, Refused, Usage
from triton_rag.rag.generation.hosted.requests import Requests
from triton_rag.rag.generation.hosted.server import LlmServer
from triton_rag.rag.generation.hosted.validation import check_answer
from triton_rag.rag.generation.model import ContextTooLong, NoOdds, Prompt, Sampling
from triton_rag.settings.llm import LlmSettings
from triton_rag.tasks import Tasks

# The waits before the second and the third try, in seconds.
_RETRY_DELAYS = (0.25, 1.0)
# A request holds its slot while it waits, so a longer `Retry-After` is left to the caller.
_LONGEST_RETRY_SECONDS = 5
_REFUSED = "no_answer"
# Some proxies send a letter at a time, so a piece shorter than this counts as part of a token.
_TOKEN_CHARS = 5


class HostedCompletion:
    """A task of its own reads the stream, so that a deadline or a cancel can end it at any point."""

    def __init__(self, llm: "HostedGenerator", prompt: Prompt, sampling: Sampling, **fields: Any) -> None:
        self._llm, self._fields, self._strict, self._tokens_left = llm, fields, True, float(prompt.max_tokens)
        self._prompt, self._sampling, self._answer = prompt, sampling, AnswerText(sampling.stop_words)
        self._reasoning, self._refuses, self._usage, self._deltas = "", False, Usage(), 0
        self._finish_reason: str | None = None
        self._first_token_time: float | None = None
        # The likeliest first tokens, if the request asked for them.
        self.logprobs: list[tuple[str, float]] = []
        # Holds pieces of text, and finally None.
        self._pieces: asyncio.Queue[str | None] = asyncio.Queue()
        self._begun = asyncio.Event()
        self._error: BaseException | None = None
        self.reading = llm.readers.start(self._read_with_retries())
        self.reading.add_done_callback(self._end)

    async def begin(self) -> bool:
        await self._begun.wait()
        if self._error and not self._deltas:
            raise self._error
        return not self._refuses

    async def __aiter__(self) -> AsyncIterator[str]:
        while (piece := await self._pieces.get()) is not None:
            yield piece
        if self._error:
            raise self._error
        yield self._answer.finish()
        if self._sampling.json_schema and self.result().finish_reason == "stop" and not self._answer.stopped:
            await check_answer(self._sampling.json_schema, self._answer.text)

    async def wait(self) -> None:
        async for _ in self:
            pass

    def abort(self, reason: str) -> None:
        self._finish_reason = self._finish_reason or reason
        self.reading.cancel()

    def result(self) -> Written:
        """A server counts tokens only at the end, so an answer that was cut short has estimates."""
        return Written(
            text=self._answer.text,
            reasoning=(self._reasoning or self._answer.thinking.text).strip(),
            finish_reason=_REFUSED if self._refuses else self._finish_reason,
            prompt_tokens=self._usage.prompt_tokens or self._prompt.tokens,
            completion_tokens=self._usage.completion_tokens or self._deltas,
            first_token_time=self._first_token_time,
        )

    async def _read_with_retries(self) -> None:
        delays = list(_RETRY_DELAYS)
        while True:
            try:
                await self._read(body := self._body())
                break
            except Refused as refusal:
                self._llm.requests.learn(body, refusal)
                self._strict &= not refusal.field.startswith("response_format")
                if self._deltas or self._body() == body:
                    raise
            except (Unavailable, TimeoutError) as error:
                if self._finish_reason:
                    return  # Only the token counts are lost.
                if isinstance(error, TimeoutError):
                    silence = f"{self._llm.settings.hang_seconds:g} s (llm.hang_seconds)"
                    raise Unavailable(f"the LLM server wrote nothing for {silence}") from None
                # Once there is text, a second answer would repeat it or contradict it.
                if self._deltas or not delays or error.retry_after > _LONGEST_RETRY_SECONDS:
                    raise
                asked = error.retry_after if isinstance(error, Overloaded) or error.retry_after > 1 else 0
                await asyncio.sleep(max(delays.pop(0), asked) * random.uniform(1, 1.5))
        await self._llm.cuts.check(body, self._prompt.tokens, self._usage.prompt_tokens or 0)

    def _body(self) -> dict[str, Any]:
        return self._fields | self._llm.requests.body(self._prompt, self._sampling, self._strict)

    async def _read(self, body: dict[str, Any]) -> None:
        patience = self._llm.settings.hang_seconds
        async with (
            asyncio.timeout(patience) as hang,
            contextlib.aclosing(self._llm.server.chunks(body)) as chunks,
        ):
            async for chunk in chunks:
                self._llm.requests.recognize(chunk.system_fingerprint)
                if chunk.system_fingerprint and not self._deltas and self._body() != body:
                    raise Refused("the request was worded for another kind of server")
                self._usage, deltas = chunk.usage or self._usage, self._deltas
                if chunk.choices:
                    self._take(chunk.choices[0])
                # A comment or an empty chunk only keeps the connection open, and is no progress.
                if self._deltas > deltas:
                    hang.reschedule(asyncio.get_running_loop().time() + patience)
                if self._answer.stopped or self._tokens_left < 0:
                    self._finish_reason = "stop" if self._answer.stopped else "length"
                    return
        if not self._finish_reason:
            raise Unavailable("the LLM server's answer broke off before its end; try again")

    def _within_limit(self, piece: str) -> str:
        """Cuts off a server that ignores `max_tokens`. Without its tokenizer, we count too few on purpose."""
        words, room = re.findall(r"\s*\S+", piece), int(self._tokens_left)
        self._tokens_left -= len(words) if len(words) > 1 else min(1, len(piece) / _TOKEN_CHARS)
        return piece if self._tokens_left >= 0 else "".join(words[:room])

    def _take(self, choice: Choice) -> None:
        delta, reason = choice.delta, choice.finish_reason
        text, thought = delta.content or delta.refusal, delta.reasoning_content or delta.reasoning
        self._refuses |= bool(delta.refusal) or (reason == "content_filter" and not self._deltas)
        if choice.logprobs and choice.logprobs.content and not self.logprobs:
            likeliest = choice.logprobs.content[0].top_logprobs or []
            self.logprobs = [(each.token, each.logprob) for each in likeliest if each.logprob is not None]
        if text or thought:
            self._deltas += 1
            self._first_token_time = self._first_token_time or time.monotonic()
            self._reasoning += self._within_limit(thought or "")
            self._pieces.put_nowait(self._answer.add_text(self._within_limit(text or "")))
        # Under a schema, callers must know from the start whether this is a refusal.
        if text or (thought and not self._sampling.json_schema):
            self._begun.set()
        if reason in ("abort", "error"):
            raise Unavailable("the LLM server gave up on the answer; try again")
        if reason:
            self._finish_reason = "length" if reason in ("length", "content_filter") else "stop"

    def _end(self, reading: asyncio.Task[None]) -> None:
        if not reading.cancelled():
            self._error = reading.exception()
        elif not self._finish_reason:
            self._error = Unavailable("the server is shutting down")
        self._pieces.put_nowait(None)
        self._begun.set()


class HostedGenerator:
    def __init__(self, settings: LlmSettings) -> None:
        self.settings, self.server, self.requests = settings, LlmServer(settings), Requests(settings)
        self.cuts = PromptCuts(self.server, settings.hang_seconds)
        self.readers = Tasks()

    async def submit(self, prompt: Prompt, sampling: Sampling) -> HostedCompletion:
        return HostedCompletion(self, prompt, sampling)

    async def odds(self, prompt: Prompt, words: Sequence[str]) -> list[float]:
        prompt = replace(prompt, max_tokens=1)
        completion = HostedCompletion(self, prompt, Sampling(), logprobs=True, top_logprobs=LIKELIEST_TOKENS)
        try:
            await completion.wait()
        except (Unavailable, ContextTooLong):
            raise
        except RagError as error:
            raise NoOdds(f"asked for logprobs, {error}") from None
        finally:
            completion.abort("cancelled")
        if not completion.logprobs:
            raise NoOdds("the LLM server does not report logprobs")
        return word_odds(completion.logprobs, words)

    async def close(self) -> None:
        for reader in self.readers:
            reader.cancel()
        await asyncio.gather(*self.readers, return_exceptions=True)
        await self.server.close()

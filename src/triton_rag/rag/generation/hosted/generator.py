"""The generator over an OpenAI-compatible server."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from triton_rag.engines.interface import LIKELIEST_TOKENS
from triton_rag.errors import InvalidRequest, Overloaded, RagError, Unavailable
from triton_rag.rag.generation.answer import AnswerText
from triton_rag.rag.generation.generator import Written, word_odds
from triton_rag.rag.generation.hosted.protocol import Choice, Usage, request_body
from triton_rag.rag.generation.hosted.server import LlmServer, Stalled
from triton_rag.rag.generation.model import ContextTooLong, NoOdds, Prompt, Sampling
from triton_rag.settings.llm import LlmSettings

# The waits before the second and the third try, in seconds.
_RETRY_DELAYS = (0.25, 1.0)
# A request holds its slot while it waits, so a longer `Retry-After` is left to the caller.
_LONGEST_RETRY_SECONDS = 5
_REFUSED = "no_answer"


class HostedCompletion:
    """A task of its own reads the stream, so that a deadline or a cancel can end it at any point."""

    def __init__(self, server: LlmServer, body: dict[str, Any], prompt: Prompt, sampling: Sampling) -> None:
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
        self.reading = asyncio.create_task(self._read_with_retries(server, body))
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
        self._check_json()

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

    async def _read_with_retries(self, server: LlmServer, body: dict[str, Any]) -> None:
        for delay in (*_RETRY_DELAYS, None):
            try:
                return await self._read(server, body)
            except Unavailable as error:
                if self._finish_reason:
                    return  # Only the token counts are lost.
                asked = error.retry_after if isinstance(error, Overloaded) else 0
                # Once there is text, a second answer would repeat it or contradict it.
                if self._deltas or not delay or isinstance(error, Stalled) or asked > _LONGEST_RETRY_SECONDS:
                    raise
                await asyncio.sleep(max(delay, asked) * random.uniform(1, 1.5))

    async def _read(self, server: LlmServer, body: dict[str, Any]) -> None:
        async with contextlib.aclosing(server.chunks(body)) as chunks:
            async for chunk in chunks:
                self._usage = chunk.usage or self._usage
                if chunk.choices:
                    self._take(chunk.choices[0])
                if self._answer.stopped:
                    self._finish_reason = "stop"
                    return
        if not self._finish_reason:
            raise Unavailable("the LLM server's answer broke off before its end; try again")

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
            self._reasoning += thought or ""
            self._pieces.put_nowait(self._answer.add_text(text or ""))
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

    def _check_json(self) -> None:
        """A server without guided decoding may ignore the schema, and say nothing of it."""
        if self._sampling.json_schema and self.result().finish_reason == "stop" and not self._answer.stopped:
            try:
                msgspec.json.decode(self._answer.text)
            except msgspec.DecodeError:
                raise RagError("the LLM server ignored json_schema; turn on its guided decoding") from None


class HostedGenerator:
    def __init__(self, settings: LlmSettings) -> None:
        self._settings, self._server = settings, LlmServer(settings)
        self._readers: set[asyncio.Task[None]] = set()

    async def submit(self, prompt: Prompt, sampling: Sampling) -> HostedCompletion:
        return self._start(request_body(self._settings, prompt, sampling), prompt, sampling)

    async def odds(self, prompt: Prompt, words: Sequence[str]) -> list[float]:
        prompt, asking = replace(prompt, max_tokens=1), {"logprobs": True, "top_logprobs": LIKELIEST_TOKENS}
        completion = self._start(
            asking | request_body(self._settings, prompt, Sampling()), prompt, Sampling()
        )
        try:
            await completion.wait()
        except ContextTooLong:
            raise
        except InvalidRequest as error:
            raise NoOdds(f"asked for logprobs, {error}") from None
        finally:
            completion.abort("cancelled")
        if not completion.logprobs:
            raise NoOdds("the LLM server does not report logprobs")
        return word_odds(completion.logprobs, words)

    def _start(self, body: dict[str, Any], prompt: Prompt, sampling: Sampling) -> HostedCompletion:
        completion = HostedCompletion(self._server, body, prompt, sampling)
        self._readers.add(completion.reading)
        completion.reading.add_done_callback(self._readers.discard)
        return completion

    async def close(self) -> None:
        for reader in self._readers:
            reader.cancel()
        await asyncio.gather(*self._readers, return_exceptions=True)
        await self._server.close()

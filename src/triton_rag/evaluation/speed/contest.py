"""Measures the running server, and its engine alone on each rival's prompts."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import compress, count, cycle, islice
from statistics import mean
from typing import Any, cast

import aiohttp
import msgspec
import numpy as np
from numpy.typing import NDArray

from triton_rag.engines.client import EngineClient
from triton_rag.engines.supervisor import connect, engine_sockets
from triton_rag.errors import RagError
from triton_rag.evaluation.matching import contains_answer, holds_answer, is_complete
from triton_rag.evaluation.model import Example
from triton_rag.evaluation.speed.load import Load, Run
from triton_rag.evaluation.speed.senders import EngineSender, RouteSender, StreamSender
from triton_rag.evaluation.speed.serving import Served
from triton_rag.rag.checks.markers import without_markers
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.rag.model import Candidate
from triton_rag.rag.pipeline import Rag
from triton_rag.types import Passage

Figures = dict[str, Any]


class Contest:
    def __init__(self, server: Served, session: aiohttp.ClientSession, max_tokens: int) -> None:
        self._server, self._session, self._max_tokens = server, session, max_tokens
        self._sockets = engine_sockets(server.wait_until_ready(), server.pipeline.llm)
        self._rag, self._engines = Rag(server.pipeline), EngineClient(self._sockets)
        self._passes = count(1)

    async def close(self) -> None:
        await self._engines.close()

    async def served(
        self,
        name: str,
        examples: Sequence[Example],
        stream: bool,
        *,
        clients: int = 0,
        rate: float = 0,
        seconds: float = 0,
        effort: str | None = None,
    ) -> tuple[Figures, list[list[Passage]]]:
        """Asks from a fixed number of clients or at a fixed rate. Also returns each answer's sources."""
        url = self._server.pipeline.gateway.url if stream else self._server.triton_url
        sender = (StreamSender if stream else RouteSender)(self._session, url, self._max_tokens, effort)
        asked = self._salted(examples)
        load = Load(sender, list(islice(asked, len(examples))))
        running = load.at_rate(rate) if rate else load.at_concurrency(clients, seconds, asked)
        run, figures = await self._measure(name, running, examples)
        sent = [msgspec.convert(result.sources, list[Passage]) for result in run.results[: len(examples)]]
        return figures | quality(examples, sent), sent

    async def engine_alone(
        self,
        name: str,
        examples: Sequence[Example],
        contexts: Sequence[list[Passage]],
        clients: int,
        seconds: float = 0,
    ) -> Figures:
        prompts = self.prompts(examples, contexts)
        endless = map(self._prompt, self._salted(examples), cycle(contexts))
        load = Load(EngineSender(self._engines, self._max_tokens, self._decode), prompts)
        _, figures = await self._measure(name, load.at_concurrency(clients, seconds, endless), examples)
        return figures | quality(examples, contexts)

    def prompts(self, examples: Sequence[Example], contexts: Sequence[list[Passage]]) -> list[list[int]]:
        return list(map(self._prompt, islice(self._salted(examples), len(examples)), contexts))

    def _prompt(self, example: Example, passages: list[Passage]) -> list[int]:
        candidates = [Candidate(passage=passage, score=0) for passage in passages]
        question = msgspec.structs.replace(example.question(), instructions=example.instructions)
        return self._rag.prompts().build(question, candidates, self._max_tokens).ids

    def _decode(self, tokens: list[int]) -> str:
        answer = cast(ChatFormat, self._rag.chat).decoder((), self._server.pipeline.llm.thinks)
        return answer.add(tokens) + answer.finish()

    def _salted(self, examples: Sequence[Example]) -> Iterator[Example]:
        """Goes round the questions for ever.

        Not every engine can empty its prefix cache, so each pass has a line of its own before the passages.
        """
        for number in self._passes:
            salt = f"{number:02}" if self._server.pipeline.llm.prefix_caching else ""
            yield from (replace(example, instructions=salt) for example in examples)

    async def _measure(
        self, name: str, running: Awaitable[Run], examples: Sequence[Example]
    ) -> tuple[Run, Figures]:
        print(f"Measuring {name}", file=sys.stderr, flush=True)
        before = await asyncio.to_thread(self._prefix_counts)
        run = await running
        hits, queries = await asyncio.to_thread(self._prefix_counts) - before
        figures = run.figures() | {"prefix_hit_rate": float(hits / queries) if queries else None}
        if not self._server.pipeline.llm.ignore_end_tokens:
            figures |= right_answers(run, examples)
        return run, figures

    def _prefix_counts(self) -> NDArray[np.float64]:
        """Tokens found in the prefix cache and tokens looked for, or 0 if the engine does not count."""
        counts = np.zeros(2)
        for path in self._sockets:
            if not (connection := connect(path, timeout=60)):
                raise RagError("the engine stopped during the benchmark; its messages are above")
            with connection, connection.makefile("rb") as lines:
                stats = json.loads(lines.readline())["status"]["stats"]
            counts += [stats["prefix_hit_tokens"] or 0, stats["prefix_query_tokens"] or 0]
        return counts


@asynccontextmanager
async def open_contest(server: Served, max_tokens: int) -> AsyncIterator[Contest]:
    """Waits until the server is ready."""
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        yield (contest := Contest(server, session, max_tokens))
        await contest.close()


def quality(examples: Sequence[Example], contexts: Sequence[list[Passage]]) -> Figures:
    checks = {"complete": is_complete, "answer_in_context": holds_answer}
    return {name: mean(map(float, map(check, contexts, examples))) for name, check in checks.items()}


def right_answers(run: Run, examples: Sequence[Example]) -> Figures:
    """The share is that of the first pass, so that every side is judged on the same questions."""
    pairs = zip(run.results, cycle(examples))
    right = [contains_answer(without_markers(result.text), example.answers) for result, example in pairs]
    timed = sum(result.is_timed for result in compress(run.results, right))
    return {"right": mean(map(float, right[: len(examples)])), "right_answers_per_s": timed / run.seconds}

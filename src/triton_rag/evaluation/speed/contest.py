"""Measures the running server, and its engine alone on each rival's prompts."""

import asyncio
import itertools
import json
import sys
from collections.abc import Awaitable, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import aiohttp
import msgspec

from triton_rag.engines.client import EngineClient
from triton_rag.engines.supervisor import connect
from triton_rag.errors import RagError
from triton_rag.evaluation.matching import holds_answer, is_complete
from triton_rag.evaluation.model import Example
from triton_rag.evaluation.speed.load import Load, Run
from triton_rag.evaluation.speed.prefixes import shared_prefix_rate
from triton_rag.evaluation.speed.senders import EngineSender, RouteSender, StreamSender
from triton_rag.evaluation.speed.serving import Served
from triton_rag.rag.model import Candidate
from triton_rag.rag.pipeline import Rag
from triton_rag.types import Passage

Figures = dict[str, Any]


class Contest:
    def __init__(
        self, server: Served, session: aiohttp.ClientSession, sockets: list[Path], max_tokens: int
    ) -> None:
        self._server, self._session, self._sockets, self._max_tokens = server, session, sockets, max_tokens
        self._rag, self._engines = Rag(server.pipeline), EngineClient(sockets)
        self._caches_prefixes = server.pipeline.llm.prefix_caching
        self._runs = itertools.count(1)

    async def close(self) -> None:
        await self._engines.close()

    async def served(
        self, name: str, examples: Sequence[Example], stream: bool, *, clients: int = 0, rate: float = 0
    ) -> tuple[Figures, list[list[Passage]]]:
        """Asks from a fixed number of clients or at a fixed rate. Also returns each answer's sources."""
        sender = (
            StreamSender(self._session, self._server.pipeline.gateway.url, self._max_tokens, self._salt())
            if stream
            else RouteSender(self._session, self._server.triton_url, self._max_tokens, self._salt())
        )
        load = Load(sender, examples)
        run, figures = await self._measure(name, load.at_rate(rate) if rate else load.at_concurrency(clients))
        sent = [msgspec.convert(result.sources, list[Passage]) for result in run.results]
        return figures | quality(examples, sent), sent

    async def engine_alone(self, name: str, prompts: list[list[int]], clients: int) -> Figures:
        load = Load(EngineSender(self._engines, self._max_tokens), prompts)
        _, figures = await self._measure(name, load.at_concurrency(clients))
        return figures | {"shared_prefix_rate": shared_prefix_rate(prompts)}

    def prompts(self, examples: Sequence[Example], contexts: Sequence[list[Passage]]) -> list[list[int]]:
        salt, prompts = self._salt(), []
        for example, passages in zip(examples, contexts, strict=True):
            candidates = [Candidate(passage=passage, score=0) for passage in passages]
            question = msgspec.structs.replace(example.question(), instructions=salt)
            prompts.append(self._rag.prompts().build(question, candidates, self._max_tokens).ids)
        return prompts

    def _salt(self) -> str:
        """Not every engine can empty its prefix cache, so each run's passages follow a line of its own."""
        return f"{next(self._runs):02}" if self._caches_prefixes else ""

    async def _measure(self, name: str, running: Awaitable[Run]) -> tuple[Run, Figures]:
        print(f"Measuring {name}", file=sys.stderr, flush=True)
        before = await asyncio.to_thread(self._prefix_counts)
        run = await running
        after = await asyncio.to_thread(self._prefix_counts)
        hit_rate = None
        if before and after:
            hit_rate = (after[0] - before[0]) / max(after[1] - before[1], 1)
        return run, run.figures() | {"prefix_hit_rate": hit_rate}

    def _prefix_counts(self) -> tuple[int, int] | None:
        """Tokens found in the prefix cache and tokens looked for, if the engine counts them."""
        reports = []
        for path in self._sockets:
            if not (connection := connect(path, timeout=60)):
                raise RagError("the engine stopped during the benchmark; its messages are above")
            with connection, connection.makefile("rb") as lines:
                reports.append(json.loads(lines.readline())["status"]["stats"])
        if reports[0]["prefix_hit_tokens"] is None:
            return None
        return sum(r["prefix_hit_tokens"] for r in reports), sum(r["prefix_query_tokens"] for r in reports)


def quality(examples: Sequence[Example], contexts: Sequence[list[Passage]]) -> Figures:
    checks = {"complete": is_complete, "answer_in_context": holds_answer}
    return {name: mean(map(float, map(check, contexts, examples))) for name, check in checks.items()}

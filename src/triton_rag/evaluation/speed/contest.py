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

from triton_rag.engines.client import EngineClient
from triton_rag.engines.supervisor import connect
from triton_rag.errors import RagError
from triton_rag.evaluation.matching import holds_answer
from triton_rag.evaluation.model import Example
from triton_rag.evaluation.speed.load import Load, Run
from triton_rag.evaluation.speed.prefixes import shared_prefix_rate
from triton_rag.evaluation.speed.rivals import passages_sent
from triton_rag.evaluation.speed.senders import EngineSender, RouteSender
from triton_rag.evaluation.speed.workload import Round, Workload
from triton_rag.rag.model import Candidate, Question
from triton_rag.rag.pipeline import Rag
from triton_rag.settings.pipeline import Pipeline
from triton_rag.types import Passage

Figures = dict[str, Any]


class Contest:
    def __init__(
        self, pipeline: Pipeline, work: Workload, session: aiohttp.ClientSession, sockets: list[Path]
    ) -> None:
        self._work, self._session, self._sockets = work, session, sockets
        self._rag, self._engines = Rag(pipeline), EngineClient(sockets)
        self._caches_prefixes = pipeline.llm.prefix_caching
        self._runs = itertools.count(1)
        self.final_prompts: list[list[int]] = []

    async def close(self) -> None:
        await self._engines.close()

    async def served(self, name: str, count: int, *, clients: int = 0, rate: float = 0) -> Figures:
        """The next `count` questions on /infer, from a fixed number of clients or at a fixed rate."""
        return (await self._serve(name, self._work.questions.take(count), clients, rate))[1]

    async def round(self, asked: Round) -> dict[str, Figures]:
        """The same questions, from the same number of clients, for us and for the two engine rivals."""
        examples, dense = asked.examples, asked.dense_top_5
        run, ours = await self._serve("triton-rag", examples, self._work.clients, 0)
        if ours["errors"]:
            raise RagError(
                f"{ours['errors']} requests failed, so the sides cannot be compared: {ours['first_error']}"
            )
        sent = [passages_sent(result) for result in run.results]
        self.final_prompts = self.prompts(examples, sent)
        bare = await self._engine_alone("the bare engine", self.final_prompts)
        plain = await self._engine_alone("plain RAG", self.prompts(examples, dense))
        return {
            "triton_rag": ours | {"shared_prefix_rate": bare["shared_prefix_rate"]},
            "bare_engine": bare | quality(examples, sent),
            "plain_rag": plain | quality(examples, dense),
        }

    def prompts(self, examples: Sequence[Example], contexts: Sequence[list[Passage]]) -> list[list[int]]:
        salt, prompts = self._salt(), []
        for example, passages in zip(examples, contexts, strict=True):
            candidates = [Candidate(passage=passage, score=0) for passage in passages]
            question = Question(text=example.text, instructions=salt)
            prompts.append(self._rag.prompts().build(question, candidates, self._work.max_tokens).ids)
        return prompts

    def _salt(self) -> str:
        """Not every engine can empty its prefix cache, so each run's passages follow a line of its own."""
        return f"{next(self._runs):02}" if self._caches_prefixes else ""

    async def _serve(
        self, name: str, examples: list[Example], clients: int, rate: float
    ) -> tuple[Run, Figures]:
        sender = RouteSender(self._session, self._work.max_tokens, self._salt())
        load = Load(sender, [example.text for example in examples])
        run, figures = await self._measure(name, load.at_rate(rate) if rate else load.at_concurrency(clients))
        return run, figures | quality(examples, [passages_sent(result) for result in run.results])

    async def _engine_alone(self, name: str, prompts: list[list[int]]) -> Figures:
        load = Load(EngineSender(self._engines, self._work.max_tokens), prompts)
        _, figures = await self._measure(name, load.at_concurrency(self._work.clients))
        return figures | {"shared_prefix_rate": shared_prefix_rate(prompts)}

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
    return {"answer_in_context": mean(map(float, map(holds_answer, contexts, examples)))}

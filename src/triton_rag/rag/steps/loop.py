"""The loop between a question's first prompt and its answer, for the server and `eval` alike."""

import time
from pathlib import Path

from msgspec.structs import replace

from triton_rag.rag.generation.generator import Generator
from triton_rag.rag.generation.model import ContextTooLong
from triton_rag.rag.model import Step
from triton_rag.rag.pipeline import Rag
from triton_rag.rag.prepared import Prepared
from triton_rag.rag.steps import searching
from triton_rag.rag.steps.querying import Querying
from triton_rag.rag.steps.task import StepLlm, Task
from triton_rag.rag.timing import ms_since

# Rounds of further searches, and tables to try.
_MOST = {"auto": 2, "thorough": 4}


class Loop:
    """The LLM only words a search or a query. How far they reach, the caller's question decides."""

    def __init__(self, rag: Rag, generator: Generator, home: Path | None = None) -> None:
        self._rag, self._llm = rag, StepLlm(rag, generator)
        self._querying, self.cover = Querying(rag, self._llm, home), self._llm.cover

    async def run(self, task: Task, prepared: Prepared) -> Prepared:
        """Takes a prompt that `cover` has seen, and returns what to answer from. It has one job at a time."""
        if not (leads := prepared.leads):
            return prepared
        effort = self._rag.effort(task.question, task.collection)
        if leads.tables and (queried := await self._querying.answer(task, prepared, leads, _MOST[effort])):
            return queried
        for _ in range(_MOST[effort]):
            if not (further := await self._search_again(task, prepared, effort == "thorough")):
                break
            prepared = further
        return prepared

    async def _search_again(self, task: Task, prepared: Prepared, thorough: bool) -> Prepared | None:
        question, signs, leads, began = task.question, prepared.signs, prepared.leads, time.monotonic()
        if not (signs and leads and searching.wants_search(question, signs, leads, thorough)):
            return None
        task.is_out_of_time = began > task.last_search
        if task.is_out_of_time or (signs.coverage is None and not await self._querying.is_able(task)):
            return None
        try:
            chat = searching.searching_chat(question, leads, prepared.sources)
            reply = await self._llm.write(task, chat, searching.MAX_TOKENS)
        except ContextTooLong:
            return None
        if not (searches := searching.read_searches(reply, question)):
            return None
        steps = [task.begin(Step(tool="search", query=each)) for each in searches]
        task.question = replace(question, searches=[*question.searches, *searches])
        further = await task.prepare_again(task.question)
        for step, done in zip(steps, further.steps[len(question.searches) :], strict=False):
            step.documents, step.ms = done.documents, ms_since(began)
        await self.cover(further)
        return further

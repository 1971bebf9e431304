"""The loop between a question's first prompt and its answer, for the server and `eval` alike."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec

from triton_rag.errors import InvalidRequest
from triton_rag.rag.checks.coverage import Judge
from triton_rag.rag.checks.tables import is_about_many_rows, leading_table
from triton_rag.rag.checks.verdict import is_in_doubt, is_uncovered
from triton_rag.rag.generation.generator import Generator
from triton_rag.rag.generation.model import Chat, Prompt, Sampling
from triton_rag.rag.model import Question, Step
from triton_rag.rag.pipeline import Rag
from triton_rag.rag.prepared import Leads, Prepared
from triton_rag.rag.steps import querying, searching, table_form
from triton_rag.rag.steps.table_answer import MOST_ROWS_RETOLD, result_source, word_result
from triton_rag.rag.steps.table_choice import Fit, best_fits, title_of
from triton_rag.search.tables.model import (
    BadQuery,
    QueryStopped,
    TableGone,
    TableQuery,
    TableResult,
    describe_query,
)

_SEARCH_ROUNDS = {"auto": 3, "thorough": 4}
_QUERY_TRIES = {"auto": 2, "thorough": 3}
# A table that the search did not call for must have this share of the question's words.
_LEAST_FIT = 0.5


@dataclass
class Task:
    question: Question
    collection: str
    max_tokens: int | None
    json_schema: str | None
    # By `time.monotonic()`. No further search starts after it, so that there is time left to answer.
    last_search: float
    # Takes the question, with its further searches, the whole way to a prompt again.
    prepare_again: Callable[[Question], Awaitable[Prepared]]
    announce: Callable[[Step], None] = lambda _: None
    # Called before each job of the LLM, so that the caller can free its slot.
    before_job: Callable[[], None] = lambda: None
    # Filled in on the way: the steps, and the tokens that the LLM read and wrote to choose them.
    steps: list[Step] = field(default_factory=list)
    tokens: int = 0


class Loop:
    """The LLM only words a search or fills in a form. Where they reach is the caller's question's alone."""

    def __init__(self, rag: Rag, generator: Generator, home: Path | None = None) -> None:
        self._rag, self._generator, self._home = rag, generator, home
        self._judge = Judge(generator, rag.prompts)
        self._is_able: bool | None = None
        self._trying = asyncio.Lock()

    async def run(self, task: Task, prepared: Prepared) -> Prepared:
        """Takes a prompt that `cover` has seen, and returns what to answer from. It has one job at a time."""
        if not (leads := prepared.leads):
            return prepared
        effort = self._rag.effort(task.question, task.collection)
        if fits := await self._fitting_tables(task, prepared, leads):
            return await self._query_table(task, prepared, leads, fits, _QUERY_TRIES[effort])
        for round in range(_SEARCH_ROUNDS[effort]):
            if not (further := await self._search_again(task, prepared, round, effort == "thorough")):
                break
            prepared = further
        return prepared

    async def cover(self, prepared: Prepared) -> None:
        """Notes the odds that the sources cover the question."""
        if prepared.signs and prepared.coverage_prompt:
            prepared.signs.coverage = await self._judge.odds(prepared.coverage_prompt)

    async def _able(self, task: Task) -> bool:
        async with self._trying:
            if self._is_able is None:
                self._is_able = await querying.passes_trial(partial(self._fill, replace(task)))
        return self._is_able

    async def _write(self, task: Task, prompt: Prompt, sampling: Sampling) -> str:
        task.before_job()
        completion = await self._generator.submit(prompt, sampling)
        try:
            await completion.wait()
        finally:
            completion.abort("cancelled")
        written = completion.result()
        task.tokens += written.prompt_tokens + written.completion_tokens
        return written.text

    async def _fill(self, task: Task, chat: Chat, schema: str) -> str:
        prompt = self._rag.prompts().build_chat(chat, table_form.MAX_TOKENS)
        return await self._write(task, prompt, Sampling(json_schema=schema))

    async def _search_again(
        self, task: Task, prepared: Prepared, round: int, thorough: bool
    ) -> Prepared | None:
        question, signs, began = task.question, prepared.signs, time.monotonic()
        if not (signs and prepared.prompt) or began > task.last_search:
            return None
        if not searching.wants_search(question, signs, round, thorough):
            return None
        if signs.coverage is None and not await self._able(task):
            return None
        prompt = self._rag.prompts(task.collection).build_about_sources(
            question, prepared.sources, searching.instruction(question.searches), searching.MAX_TOKENS
        )
        reply = await self._write(task, prompt, Sampling()) if prompt else ""
        if not (searches := searching.read_searches(reply, [question.text, *question.searches])):
            return None
        task.steps += (steps := [Step(tool="search", query=each) for each in searches])
        for step in steps:
            task.announce(step)
        task.question = msgspec.structs.replace(question, searches=[*question.searches, *searches])
        further = await task.prepare_again(task.question)
        for step, done in zip(steps, further.steps[-len(steps) :], strict=False):
            step.documents, step.ms = done.documents, _ms_since(began)
        await self.cover(further)
        return further

    async def _fitting_tables(self, task: Task, prepared: Prepared, leads: Leads) -> list[Fit]:
        signs, asked = prepared.signs, task.question.english
        is_needed = bool(signs and signs.missing_rows == "needed")
        # Even with every row in its prompt, an LLM miscounts.
        counts = is_about_many_rows(asked) and leading_table(leads.tables, prepared.sources)
        if not leads.tables or (signs and not (counts or signs.missing_rows or is_in_doubt(signs))):
            return []
        try:
            fits = await asyncio.to_thread(best_fits, leads.tables, f"{leads.earlier} {asked}", self._home)
        except (QueryStopped, TableGone):
            return []
        return fits if is_needed or fits[0].share >= _LEAST_FIT else []

    async def _query_table(
        self, task: Task, prepared: Prepared, leads: Leads, fits: list[Fit], tries: int
    ) -> Prepared:
        """If no query gives the answer, it returns the same prompt, with the reason."""
        fit, faults = fits[0], list[tuple[str, str]]()
        if not await self._able(task):
            return prepared.with_shortfall("this LLM cannot write the query that the table needs")
        if fits[1:]:
            names = "; ".join(title_of(each.ref) for each in fits)
            return prepared.with_shortfall(f"several tables fit the question, so name one of them: {names}")
        for _ in range(tries):
            began = time.monotonic()
            try:
                query = await querying.write_query(
                    partial(self._fill, task), fit, task.question.english, leads.earlier, self._home, faults
                )
                result = await self._run_query(task, fit, query, began)
            except BadQuery as error:
                faults[-1] = faults[-1][0], str(error)
                continue
            except (InvalidRequest, QueryStopped, TableGone) as error:
                return prepared.with_shortfall(f"{title_of(fit.ref)} could not be queried: {error}")
            return await self._prepare_result(task, prepared, fit, query, result)
        return prepared.with_shortfall(f"no query on {title_of(fit.ref)} fits the question: {faults[-1][1]}")

    async def _run_query(self, task: Task, fit: Fit, query: TableQuery, began: float) -> TableResult:
        step = Step(
            tool="table", query=describe_query(query), doc_id=fit.ref.doc_id, collection=fit.ref.collection
        )
        task.steps.append(step)
        task.announce(step)
        result = await querying.run(fit, query, self._home)
        step.rows, step.ms = result.matched, _ms_since(began)
        return result

    async def _prepare_result(
        self, task: Task, first: Prepared, fit: Fit, query: TableQuery, result: TableResult
    ) -> Prepared:
        if missing := [each for each in result.unmatched if each.op in ("=", "contains")]:
            lacking = " or ".join(f'{each.column} "{each.value}"' for each in missing)
            return first.with_shortfall(f"no row of {title_of(fit.ref)} has {lacking}")
        source = result_source(fit.table, query, result)
        prepared = self._rag.prepare_from(task.question, first, source, task.max_tokens, task.json_schema)
        await self.cover(prepared)
        if not (signs := prepared.signs) or is_uncovered(
            signs, self._rag.pipeline.for_collection(task.collection)
        ):
            return first.with_shortfall(f"the query on {title_of(fit.ref)} does not answer the question")
        is_long = len(result.rows) > MOST_ROWS_RETOLD
        if result.is_doubtful or (is_long and task.json_schema):
            signs.missing_rows, signs.shortfall = "possibly needed", " ".join(result.notes)
        if is_long and not task.json_schema:
            return prepared.answered(*word_result(fit.table, query, result), not result.is_doubtful)
        return prepared


def _ms_since(began: float) -> float:
    return round((time.monotonic() - began) * 1000, 2)

"""The loop between a question's first prompt and its answer, for the server and `eval` alike."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path

import msgspec

from triton_rag.errors import InvalidRequest
from triton_rag.rag.checks.coverage import Judge
from triton_rag.rag.checks.tables import is_about_many_rows, leading_table
from triton_rag.rag.checks.verdict import is_in_doubt
from triton_rag.rag.generation.generator import Generator
from triton_rag.rag.generation.model import Chat, ContextTooLong, Sampling
from triton_rag.rag.model import Question, Step
from triton_rag.rag.pipeline import Rag
from triton_rag.rag.prepared import Leads, Prepared
from triton_rag.rag.question import rewriting
from triton_rag.rag.steps import querying, searching, table_form
from triton_rag.rag.steps.table_answer import result_source, word_result
from triton_rag.rag.steps.table_choice import Fit, best_fits, check_rivals, title_of
from triton_rag.rag.steps.table_form import Form
from triton_rag.search.tables.model import BadQuery, QueryStopped, TableGone, TableQuery, describe_query

# Rounds of further searches, and tables to try.
_MOST = {"auto": 2, "thorough": 4}
# A table that the search did not call for must have this share of the question's words.
_LEAST_FIT = 0.5
# If the table lacks some of those words, the LLM must give its result these odds of being the answer.
_LEAST_COVERAGE = 0.2
# An LLM that copies more rows than this may drop some.
_MOST_ROWS_RETOLD = 5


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

    def begin(self, step: Step) -> Step:
        self.steps.append(step)
        self.announce(step)
        return step


class Loop:
    """The LLM only words a search or fills in a form. Where they reach is the caller's question's alone."""

    def __init__(self, rag: Rag, generator: Generator, home: Path | None = None) -> None:
        self._rag, self._generator, self._home = rag, generator, home
        self._judge = Judge(generator, rag.prompts)
        self._is_able: bool | None = None
        self._trying = asyncio.Lock()

    async def cover(self, prepared: Prepared) -> None:
        """Notes the odds that the sources cover the question."""
        if prepared.signs and prepared.coverage_prompt:
            prepared.signs.coverage = await self._judge.odds(prepared.coverage_prompt)

    async def run(self, task: Task, prepared: Prepared) -> Prepared:
        """Takes a prompt that `cover` has seen, and returns what to answer from. It has one job at a time."""
        if not (leads := prepared.leads):
            return prepared
        effort = self._rag.effort(task.question, task.collection)
        if leads.tables and (queried := await self._query_tables(task, prepared, leads, _MOST[effort])):
            return queried
        for _ in range(_MOST[effort]):
            if not (further := await self._search_again(task, prepared, effort == "thorough")):
                break
            prepared = further
        return prepared

    async def _search_again(self, task: Task, prepared: Prepared, thorough: bool) -> Prepared | None:
        question, signs, leads, began = task.question, prepared.signs, prepared.leads, time.monotonic()
        if not (signs and leads and began < task.last_search):
            return None
        if not searching.wants_search(question, signs, leads, thorough):
            return None
        if signs.coverage is None and not await self._able(task):
            return None
        try:
            chat = searching.searching_chat(question, leads.earlier, prepared.sources)
            searches = searching.read_searches(await self._write(task, chat, searching.MAX_TOKENS), question)
        except ContextTooLong:
            return None
        if not searches:
            return None
        steps = [task.begin(Step(tool="search", query=each)) for each in searches]
        task.question = msgspec.structs.replace(question, searches=[*question.searches, *searches])
        further = await task.prepare_again(task.question)
        for step, done in zip(steps, further.steps[len(question.searches) :], strict=False):
            step.documents, step.ms = done.documents, _ms_since(began)
        await self.cover(further)
        return further

    async def _query_tables(self, task: Task, first: Prepared, leads: Leads, most: int) -> Prepared | None:
        """Returns None if the question is about no table, and the first prompt if no query answers it."""
        signs, asked, causes = first.signs, task.question.english, []
        is_needed = signs and signs.missing_rows == "needed"
        # Even with every row in its prompt, an LLM miscounts.
        counts = is_about_many_rows(asked) and leading_table(leads.tables, first.sources)
        if signs and not (counts or signs.missing_rows or is_in_doubt(signs)):
            return None
        try:
            fits = await asyncio.to_thread(best_fits, leads.tables, f"{leads.earlier} {asked}", self._home)
            if not is_needed and fits[0].share < _LEAST_FIT:
                return None
            if not await self._able(task):
                return first.with_shortfall(
                    "the answer needs a query on a table, which this LLM cannot write"
                )
            if leads.earlier:
                reply = await self._write(task, rewriting.rewriting_chat(task.question), rewriting.MAX_TOKENS)
                asked = " ".join(rewriting.read_rewrites(task.question, reply)) or asked
                fits = await asyncio.to_thread(best_fits, leads.tables, asked, self._home)
        except (QueryStopped, TableGone) as error:
            return first.with_shortfall(str(error))
        for fit in fits[:most]:
            try:
                check_rivals(fit, fits)
                return await self._query_table(task, first, fit, asked)
            except (BadQuery, QueryStopped, TableGone, InvalidRequest) as error:
                causes.append(f"no query on {title_of(fit.ref)} answers the question: {error}")
        return first.with_shortfall(causes[0])

    async def _query_table(self, task: Task, first: Prepared, fit: Fit, asked: str) -> Prepared:
        question, began = task.question, time.monotonic()
        querying.check_names(asked, fit)
        query = await self._fill(task, Form(fit, asked, date.today()))
        place = {"doc_id": fit.ref.doc_id, "collection": fit.ref.collection}
        step = task.begin(Step(tool="table", query=describe_query(query), **place))  # type: ignore[arg-type]
        result = await querying.run(fit, query, self._home)
        step.rows, step.ms = result.matched, _ms_since(began)
        querying.check_result(fit, query, result)
        source = result_source(fit.table, query, result)
        prepared = self._rag.prepare_from(question, first, source, task.max_tokens, task.json_schema)
        if fit.lacking:
            await self.cover(prepared)
        odds = prepared.signs.coverage if prepared.signs else None
        if odds is not None and odds < _LEAST_COVERAGE:
            raise BadQuery(f"the nearest is the {step.query}")
        is_guess = odds is None and fit.share < _LEAST_FIT
        is_sure = not (result.is_doubtful or is_guess or fit.table.found_by.handicap)
        is_short = len(result.rows) <= _MOST_ROWS_RETOLD
        # An LLM's wording would hide what was worked out, so it is used only where ours cannot serve.
        compares = query.group_by and query.order == "none"
        if not (
            task.json_schema or (is_short and not result.is_doubtful and (question.translation or compares))
        ):
            return prepared.answered(*word_result(fit.table, query, result), is_sure)
        if prepared.signs and not (is_sure and is_short):
            prepared.signs.missing_rows, prepared.signs.shortfall = "possibly needed", " ".join(result.notes)
        return prepared

    async def _able(self, task: Task) -> bool:
        async with self._trying:
            if self._is_able is None:
                self._is_able = await querying.passes_trial(partial(self._fill, replace(task)))
        return self._is_able

    async def _fill(self, task: Task, form: Form) -> TableQuery:
        return form.read(await self._write(task, form.chat(), table_form.MAX_TOKENS, form.schema()))

    async def _write(self, task: Task, chat: Chat, max_tokens: int, schema: str | None = None) -> str:
        task.before_job()
        prompt = self._rag.prompts().build_chat(chat, max_tokens)
        completion = await self._generator.submit(prompt, Sampling(json_schema=schema))
        try:
            await completion.wait()
        finally:
            completion.abort("cancelled")
        written = completion.result()
        task.tokens += written.prompt_tokens + written.completion_tokens
        return written.text


def _ms_since(began: float) -> float:
    return round((time.monotonic() - began) * 1000, 2)

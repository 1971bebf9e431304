"""Answers a question from a query on the table that it is about."""

import asyncio
import re
import threading
import time
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

from triton_rag.errors import InvalidRequest
from triton_rag.rag.checks.tables import is_about_many_rows, leading_table
from triton_rag.rag.checks.verdict import is_in_doubt
from triton_rag.rag.model import Step
from triton_rag.rag.pipeline import Rag
from triton_rag.rag.prepared import Leads, Prepared
from triton_rag.rag.question import rewriting
from triton_rag.rag.steps.table_answer import result_source, word_result
from triton_rag.rag.steps.table_choice import Fit, best_fits, check_rivals, title_of
from triton_rag.rag.steps.table_faults import check_result, is_literal
from triton_rag.rag.steps.table_form import MAX_TOKENS, Form
from triton_rag.rag.steps.table_trial import passes_trial
from triton_rag.rag.steps.task import StepLlm, Task
from triton_rag.rag.timing import ms_since
from triton_rag.search.tables.model import (
    BadQuery,
    QueryStopped,
    TableGone,
    TableQuery,
    TableResult,
    describe_query,
)
from triton_rag.search.tables.query import run_query

# A table that the search did not call for must have this share of the question's words.
_LEAST_FIT = 0.5
# The LLM's odds that a result is the answer, if the table lacks some words; and that a guess is right.
_LEAST_COVERAGE, _LEAST_GUESS = 0.17, 0.17
_SURE_COVERAGE = 0.6
# An LLM that copies more rows than this may drop some.
_MOST_ROWS_RETOLD = 5
# "How many laptops may I have?" asks for a rule, and not for a count.
_ASKS_FOR_A_RULE = re.compile(
    r"\b(may|can|must|should|do|am) I\b|\b(allowed|entitled|may (we|one))\b", re.IGNORECASE
)


class Querying:
    def __init__(self, rag: Rag, llm: StepLlm, home: Path | None) -> None:
        self._rag, self._llm, self._home = rag, llm, home
        self._is_able: bool | None = None
        self._trying = asyncio.Lock()

    async def is_able(self, task: Task) -> bool:
        async with self._trying:
            if self._is_able is None:
                self._is_able = await passes_trial(partial(self._fill, replace(task)))
        return self._is_able

    async def answer(self, task: Task, first: Prepared, leads: Leads, most_tables: int) -> Prepared | None:
        """Returns None if the question is about no table, and the first prompt if no query answers it."""
        asked, causes = task.question.english, []
        if not _may_need_a_table(asked, first, leads):
            return None
        try:
            fits = await asyncio.to_thread(best_fits, leads.tables, f"{leads.earlier} {asked}", self._home)
            if fits[0].share < _LEAST_FIT and not (first.signs and first.signs.missing_rows == "needed"):
                return None
            if not await self.is_able(task):
                return first.with_shortfall("the answer needs a table query, which this LLM cannot write")
            if leads.earlier:
                reply = await self._llm.write(
                    task, rewriting.rewriting_chat(task.question), rewriting.MAX_TOKENS
                )
                asked = " ".join(rewriting.read_rewrites(task.question, reply)) or asked
                fits = await asyncio.to_thread(best_fits, leads.tables, asked, self._home)
        except (QueryStopped, TableGone) as error:
            return first.with_shortfall(str(error))
        for fit in fits[:most_tables]:
            try:
                check_rivals(fit, fits)
                return await self._answer_from(fit, task, first, asked)
            except (BadQuery, QueryStopped, TableGone, InvalidRequest) as error:
                causes.append(f"no query on {title_of(fit.ref)} answers the question: {error}")
        return first.with_shortfall(causes[0])

    async def _answer_from(self, fit: Fit, task: Task, first: Prepared, asked: str) -> Prepared:
        ref, began = fit.ref, time.monotonic()
        query = await self._fill(task, Form(fit, asked, date.today()))
        step = Step(tool="table", query=describe_query(query), doc_id=ref.doc_id, collection=ref.collection)
        task.begin(step)
        result = await self._run(fit, query)
        step.rows, step.ms = result.matched, ms_since(began)
        check_result(query, result, fit)
        source = result_source(fit.table, query, result)
        prepared = self._rag.prepare_from(task.question, first, source, task.max_tokens, task.json_schema)
        if fit.lacking:
            await self._llm.cover(prepared)
        odds = prepared.signs.coverage if prepared.signs else None
        if odds is not None and odds < _LEAST_COVERAGE:
            raise BadQuery(f"the nearest is the {step.query}")
        # On new sheets, most wrong queries had a word that was left over, or a column that was guessed.
        is_guess = not is_literal(query, asked, fit) or (bool(fit.lacking) and (odds or 0) < _SURE_COVERAGE)
        is_sure = not (result.is_doubtful or result.is_cut or is_guess or fit.table.found_by.handicap)
        is_short = len(result.rows) <= _MOST_ROWS_RETOLD
        # An LLM's wording would hide what was worked out, so it is used only where ours cannot serve.
        if not (task.json_schema or (task.question.translation and is_short and not result.is_doubtful)):
            return prepared.answered(*word_result(fit.table, query, result), is_sure)
        if prepared.signs and not (is_sure and is_short):
            prepared.signs.missing_rows, prepared.signs.shortfall = "possibly needed", " ".join(result.notes)
        return prepared

    async def _fill(self, task: Task, form: Form) -> TableQuery:
        reply = await self._llm.write(task, form.chat(), MAX_TOKENS, form.schema())
        # Offered a condition, a small LLM tends to take it. Asked about it alone, it knows better.
        odds = {each: await self._llm.odds_of_yes(form.confirming_chat(each)) for each in form.guesses(reply)}
        # "Men and women" is about neither alone, so guesses on one column stand together.
        borne_out = {guess[0].column for guess, each in odds.items() if (each or 0) >= _LEAST_GUESS}
        if None in odds.values():
            return form.read(reply)
        return form.read(reply, [guess for guess in odds if guess[0].column not in borne_out])

    async def _run(self, fit: Fit, query: TableQuery) -> TableResult:
        """Cancelling this stops the query."""
        stop = threading.Event()
        try:
            return await asyncio.to_thread(run_query, fit.ref, query, stop.is_set, self._home)
        finally:
            stop.set()


def _may_need_a_table(asked: str, first: Prepared, leads: Leads) -> bool:
    if leading_table(leads.tables, first.sources):
        # Even with every row in its prompt, an LLM miscounts.
        if is_about_many_rows(asked):
            return True
    elif _ASKS_FOR_A_RULE.search(asked):
        return False
    return not first.signs or bool(first.signs.missing_rows) or is_in_doubt(first.signs)

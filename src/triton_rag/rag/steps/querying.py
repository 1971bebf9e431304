"""Answers a question from a query on the table that it is about."""

import asyncio
import re
import time
from dataclasses import replace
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
from triton_rag.rag.steps.table_choice import Fit, best_fits, check_rivals, in_order_of_trial, title_of
from triton_rag.rag.steps.table_drafts import Drafting
from triton_rag.rag.steps.table_trial import passes_trial
from triton_rag.rag.steps.task import StepLlm, Task
from triton_rag.rag.timing import ms_since
from triton_rag.search.tables.model import BadQuery, QueryStopped, TableGone, describe_query

# A table that the search did not call for must have this share of the question's words.
_LEAST_FIT = 0.5
# An LLM that copies more rows than this may drop some.
_MOST_ROWS_RETOLD = 5
# "How many laptops may I have?" asks for a rule, and not for a count.
_ASKS_FOR_A_RULE = re.compile(
    r"\b(may|can|must|should|do|am) I\b|\b(allowed|entitled|may (we|one))\b", re.IGNORECASE
)


class Querying:
    def __init__(self, rag: Rag, llm: StepLlm, home: Path | None) -> None:
        self._rag, self._llm, self._home = rag, llm, home
        self._drafting = Drafting(llm, home)
        self._is_able: bool | None = None
        self._trying = asyncio.Lock()

    async def is_able(self, task: Task) -> bool:
        async with self._trying:
            if self._is_able is None:
                self._is_able = await passes_trial(partial(self._drafting.plain_query, replace(task)))
        return self._is_able

    async def answer(self, task: Task, first: Prepared, leads: Leads, most_tables: int) -> Prepared | None:
        """Returns None if the question needs no table, and the first prompt if no query answers it."""
        asked, causes = task.question.english, []
        if not _may_need_a_table(asked, first, leads):
            return None
        try:
            fits = await asyncio.to_thread(best_fits, leads.tables, f"{leads.earlier} {asked}", self._home)
            if fits[0].share < _LEAST_FIT and not (first.signs and first.signs.missing_rows == "needed"):
                return None
            if not await self.is_able(task):
                return _unanswered(first, "the answer needs a table query, which this LLM cannot write")
            if leads.earlier:
                reply = await self._llm.write(
                    task, rewriting.rewriting_chat(task.question), rewriting.MAX_TOKENS
                )
                asked = " ".join(rewriting.read_rewrites(task.question, reply)) or asked
                fits = await asyncio.to_thread(best_fits, leads.tables, asked, self._home)
        except (QueryStopped, TableGone) as error:
            return _unanswered(first, str(error))
        for fit in in_order_of_trial(fits, leading_table(leads.tables, first.sources))[:most_tables]:
            try:
                check_rivals(fit, fits)
                return await self._answer_from(fit, task, first, asked)
            except (BadQuery, QueryStopped, TableGone, InvalidRequest) as error:
                causes.append(f"no query on {title_of(fit.ref)} answers the question: {error}")
        return _unanswered(first, causes[0])

    async def _answer_from(self, fit: Fit, task: Task, first: Prepared, asked: str) -> Prepared:
        ref, began = fit.ref, time.monotonic()
        step = Step(tool="table", query="", doc_id=ref.doc_id, collection=ref.collection)
        _, query, result, _, is_sure = await self._drafting.settle(task, fit, asked, step)
        step.query, step.rows, step.ms = describe_query(query), result.matched, ms_since(began)
        source = result_source(fit.table, query, result)
        prepared = self._rag.prepare_from(task.question, first, source, task.max_tokens, task.json_schema)
        is_sure = is_sure and not (result.is_doubtful or result.is_cut or fit.table.found_by.handicap)
        is_short = len(result.rows) <= _MOST_ROWS_RETOLD
        # An LLM's wording would hide what was worked out, so it is used only where ours cannot serve.
        if not (task.json_schema or (task.question.translation and is_short and not result.is_doubtful)):
            return prepared.answered(*word_result(fit.table, query, result), is_sure)
        if prepared.signs and not (is_sure and is_short):
            prepared.signs.missing_rows, prepared.signs.shortfall = "possibly needed", " ".join(result.notes)
        return prepared


def _unanswered(first: Prepared, cause: str) -> Prepared | None:
    """A question that misses no rows may still be answered by a further search."""
    return first.with_shortfall(cause) if first.signs and first.signs.missing_rows else None


def _may_need_a_table(asked: str, first: Prepared, leads: Leads) -> bool:
    if leading_table(leads.tables, first.sources):
        # Even with every row in its prompt, an LLM miscounts.
        if is_about_many_rows(asked):
            return True
    elif _ASKS_FOR_A_RULE.search(asked):
        return False
    return not first.signs or bool(first.signs.missing_rows) or is_in_doubt(first.signs)

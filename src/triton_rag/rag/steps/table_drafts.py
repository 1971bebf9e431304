"""Has the LLM write a query in two ways, runs both, and settles on one or on none."""

import asyncio
import threading
from datetime import date
from pathlib import Path
from typing import NamedTuple

from triton_rag.rag.model import Step
from triton_rag.rag.steps.table_choice import Fit
from triton_rag.rag.steps.table_language import schema, sql_of
from triton_rag.rag.steps.table_prompts import MAX_TOKENS, Prompts
from triton_rag.rag.steps.table_reading import Reading, check_result
from triton_rag.rag.steps.task import StepLlm, Task
from triton_rag.search.tables.model import BadQuery, NotInTable, TableQuery, TableResult, describe_query
from triton_rag.search.tables.query import run_query

# The LLM's odds that a query is right: for one that stands alone, for a sure one, and by which one must lead.
_LEAST_ALONE, _LEAST_SURE, _LEAST_LEAD = 0.25, 0.5, 0.03
# Those odds times its odds that the table has the columns. A small LLM rates the latter low throughout.
_LEAST_BOTH, _SURE_BOTH = 0.008, 0.08


class Draft(NamedTuple):
    sql: str
    query: TableQuery
    result: TableResult
    # How many of its conditions rest on no word of the question.
    guesses: int
    is_sure: bool = False


class Drafting:
    def __init__(self, llm: StepLlm, home: Path | None) -> None:
        self._llm, self._home = llm, home

    async def plain_query(self, task: Task, fit: Fit, question: str) -> TableQuery:
        reading = Reading(fit, question, date.today())
        return reading.query(await self._write(task, Prompts(fit, reading.question), reading, False))

    async def settle(self, task: Task, fit: Fit, question: str, step: Step) -> Draft:
        """Raises `BadQuery`, with the cause. The step begins when a draft first reads the table."""
        reading = Reading(fit, question, date.today())
        prompts = Prompts(fit, reading.question)
        drafts, faults = list[Draft](), list[BadQuery]()
        for with_plan in (False, True):
            sql = await self._write(task, prompts, reading, with_plan)
            try:
                query = reading.query(sql)
                if not step.query:
                    step.query = describe_query(query)
                    task.begin(step)
                is_repeat = drafts and drafts[0].query == query
                result = drafts[0].result if is_repeat else await self._run(fit, query)
                drafts.append(Draft(sql, query, result, len(reading.guesses(query))))
            except NotInTable:
                # Asked again, an LLM would make do with the nearest column or cell.
                raise
            except BadQuery as fault:
                faults.append(fault)
        if not drafts:
            raise faults[0]
        return await self._chosen(prompts, reading, drafts)

    async def _chosen(self, prompts: Prompts, reading: Reading, drafts: list[Draft]) -> Draft:
        # An LLM that gives no odds is taken at its word only where both drafts agree.
        odds = {sql: await self._llm.odds_of_yes(prompts.is_right(sql)) for sql in {d.sql for d in drafts}}
        best, *others = sorted(drafts, key=lambda each: (each.guesses, -(odds[each.sql] or 0)))
        own, is_agreed = odds[best.sql], any(_agree(best, each) for each in others)
        if others and not is_agreed:
            lead = (own or 0) - (odds[others[0].sql] or 0)
            if best.guesses == others[0].guesses and lead < _LEAST_LEAD:
                both = "; ".join(describe_query(each.query) for each in drafts)
                raise BadQuery(f"it can be read in two ways: {both}")
        has_columns = await self._llm.odds_of_yes(prompts.has_columns()) if prompts.fit.lacking else 1
        support = (own or 0) * (has_columns or 0)
        if (own is not None and support < _LEAST_BOTH) or (not is_agreed and (own or 0) < _LEAST_ALONE):
            raise BadQuery(f"the nearest is the {describe_query(best.query)}")
        is_likely = (own or 0) >= _LEAST_SURE and support >= _SURE_BOTH
        return best._replace(is_sure=is_agreed and is_likely and reading.is_literal(best.query))

    async def _write(self, task: Task, prompts: Prompts, reading: Reading, with_plan: bool) -> str:
        chat = prompts.writing(with_plan)
        return sql_of(await self._llm.write(task, chat, MAX_TOKENS, schema(with_plan, reading.is_share)))

    async def _run(self, fit: Fit, query: TableQuery) -> TableResult:
        """Cancelling this stops the query."""
        stop = threading.Event()
        try:
            result = await asyncio.to_thread(run_query, fit.ref, query, stop.is_set, self._home)
        finally:
            stop.set()
        check_result(query, result, fit)
        return result


def _agree(one: Draft, other: Draft) -> bool:
    """Of a ranking, one may show more columns than the other."""
    pairs = zip(one.result.rows, other.result.rows, strict=False)
    is_alike = all({*a} <= {*b} or {*b} <= {*a} for a, b in pairs)
    return is_alike and len(one.result.rows) == len(other.result.rows)

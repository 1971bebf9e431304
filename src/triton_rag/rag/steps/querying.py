"""Runs the query that the LLM fills in, and refuses a result that does not answer the question."""

import asyncio
import logging
import re
import threading
from collections.abc import Awaitable, Callable
from datetime import date
from pathlib import Path

from triton_rag.documents.model import Column
from triton_rag.errors import RagError, Unavailable
from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.checks.model import plain_passage
from triton_rag.rag.model import Candidate, FoundTable
from triton_rag.rag.steps.table_choice import Fit
from triton_rag.rag.steps.table_form import Form
from triton_rag.search.tables.model import BadQuery, TableQuery, TableRef, TableResult, describe_query
from triton_rag.search.tables.query import run_query

log = logging.getLogger(__name__)

_TRIAL_COLUMNS = (
    Column("Species", "text", ("Apple", "Pear", "Plum"), 3),
    Column("Field", "text", ("North", "South"), 2),
    Column("Height", "number", ("1", "9"), 9),
    Column("Kilos", "number", ("0", "85"), 70),
    Column("Watered", "text", ("Y", "N"), 2),
)
# Each question, and its query in words.
TRIAL = {
    "How many trees are over 5 metres tall?": 'number of rows where Height > "5"',
    "How much fruit was picked altogether?": "sum of Kilos",
    "Which kind of tree is the tallest on average?": "average of Height, by Species, highest first, top 1",
}
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]+")


def trial_form(question: str) -> Form:
    place = {"collection": "", "doc_id": "orchard-trees.csv", "segment": "", "file": ""}
    ref = TableRef(name="", rows=240, columns=_TRIAL_COLUMNS, **place)  # type: ignore[arg-type]
    table = FoundTable(ref, Candidate(passage=plain_passage(""), score=1))
    return Form(Fit(table, {}, 1, set()), question, date.today())


async def passes_trial(fill: Callable[[Form], Awaitable[TableQuery]]) -> bool:
    """An LLM that cannot fill in a form fails, and so does an engine or a server with no guided decoding."""
    try:
        for question, right in TRIAL.items():
            if describe_query(await fill(trial_form(question))) != right:
                raise BadQuery("it wrote a wrong query")
    except Unavailable:
        raise
    except RagError as error:
        log.info("the LLM failed the trial of table queries, so counts are held back: %s", error)
        return False
    return True


def check_names(question: str, fit: Fit) -> None:
    """Raises for a name that would limit the rows if the table had it, as in "the Legal department"."""
    for name in _NAME.finditer(question):
        before, after = question[: name.start()].split()[-1:], question[name.end() :].split()[:1]
        stands_alone = not after or not terms(after[0]) or not question[name.end()].isspace()
        if terms(name[0]) & fit.lacking and (
            stands_alone or terms(f"{before} {after}") & terms(fit.table.headers)
        ):
            raise BadQuery(f'no row has "{name[0]}"')


async def run(fit: Fit, query: TableQuery, home: Path | None) -> TableResult:
    """Cancelling this stops the query."""
    stop = threading.Event()
    try:
        return await asyncio.to_thread(run_query, fit.ref, query, stop.is_set, home)
    finally:
        stop.set()


def check_result(fit: Fit, query: TableQuery, result: TableResult) -> None:
    """A count of 0 would be wrong for a year or a name that the table does not cover."""
    dates = {column.name for column in fit.ref.columns if column.kind == "date"}
    for each in result.unmatched:
        if each.op in ("=", "contains") or each.column in dates:
            raise BadQuery(f'no row has {each.column} {each.op} "{each.value}"')
    if not result.matched and query.compute not in ("rows", "count", "percent"):
        raise BadQuery("no row meets all the conditions")

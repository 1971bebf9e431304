"""Has the LLM query a table, and tries it once on a table of our own to learn whether it can."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path

from triton_rag.documents.model import Column, DataTable
from triton_rag.errors import RagError, Unavailable
from triton_rag.rag.generation.model import Chat
from triton_rag.rag.steps.table_choice import Fit, title_of
from triton_rag.rag.steps.table_faults import fault_in, respelt
from triton_rag.rag.steps.table_form import Form
from triton_rag.search.tables.model import BadQuery, Condition, TableQuery, TableResult
from triton_rag.search.tables.query import run_query

log = logging.getLogger(__name__)

# Returns the LLM's reply to a chat, which follows a schema.
Fill = Callable[[Chat, str], Awaitable[str]]

_TRIAL_TABLE = DataTable(
    name="",
    rows=240,
    columns=(
        Column("Tree", "text", ("Apple", "Pear", "Plum"), 3),
        Column("Field", "text", ("North", "South"), 2),
        Column("Height", "number", ("1", "9"), 9),
        Column("Harvest", "number", ("0", "85"), 70),
    ),
)
TRIAL = {
    "What is the average height of the pear trees in the South field?": TableQuery(
        where=(Condition("Tree", "=", "Pear"), Condition("Field", "=", "South")),
        compute="average",
        column="Height",
    ),
    "How many trees have a harvest of more than 60?": TableQuery(
        where=(Condition("Harvest", ">", "60"),), compute="count"
    ),
    "Which field has the lowest total harvest?": TableQuery(
        compute="sum", column="Harvest", group_by="Field", order="lowest", limit=1
    ),
}


async def passes_trial(fill: Fill) -> bool:
    form = Form("orchard.csv", _TRIAL_TABLE, _TRIAL_TABLE.columns)
    try:
        for question, right in TRIAL.items():
            written = form.read(await fill(form.chat(question, {}), form.schema()))
            if _gist(written) != _gist(right):
                raise BadQuery("it wrote a wrong query")
    except Unavailable:
        raise
    except RagError as error:
        log.info(
            "the LLM failed the trial of table queries (%s), so counts over tables are held back", error.code
        )
        return False
    return True


def _gist(query: TableQuery) -> object:
    return {*query.where}, query.compute, query.column, query.group_by, query.order


async def write_query(
    fill: Fill, fit: Fit, question: str, earlier: str, home: Path | None, faults: list[tuple[str, str]]
) -> TableQuery:
    """Raises `BadQuery` for one that does not fit. `faults` has each earlier reply and its fault."""
    form = Form(title_of(fit.ref), fit.ref, fit.columns(question))
    named = {column: [value for value, _ in values] for column, values in fit.named.items()}
    chat = [*form.chat(f"(After asking: {earlier}) {question}" if earlier else question, named)]
    for reply, fault in faults:
        chat += [("assistant", reply), ("user", f"That is wrong: {fault}. Write the query again.")]
    faults.append((reply := await fill(chat, form.schema()), ""))
    query = await asyncio.to_thread(respelt, form.read(reply), fit.ref, home)
    if fault := fault_in(query, question, fit):
        raise BadQuery(fault)
    return query


async def run(fit: Fit, query: TableQuery, home: Path | None) -> TableResult:
    """Cancelling this stops the query."""
    stop = threading.Event()
    try:
        return await asyncio.to_thread(run_query, fit.ref, query, stop.is_set, home)
    finally:
        stop.set()

"""Tries whether an LLM can write a table query."""

import logging
from collections.abc import Awaitable, Callable

from triton_rag.documents.model import Column
from triton_rag.errors import RagError, Unavailable
from triton_rag.rag.checks.model import plain_passage
from triton_rag.rag.model import Candidate, FoundTable
from triton_rag.rag.steps.table_choice import Fit
from triton_rag.search.tables.model import BadQuery, TableQuery, TableRef, describe_query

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


def trial_table() -> Fit:
    ref = TableRef(
        name="",
        rows=240,
        columns=_TRIAL_COLUMNS,
        collection="",
        doc_id="orchard-trees.csv",
        segment="",
        file="",
    )
    return Fit(FoundTable(ref, Candidate(passage=plain_passage(""), score=1)), {}, {}, set())


async def passes_trial(write: Callable[[Fit, str], Awaitable[TableQuery]]) -> bool:
    """An LLM that writes a wrong query fails, and so does an engine or a server with no guided decoding."""
    try:
        for question, right in TRIAL.items():
            if describe_query(await write(trial_table(), question)) != right:
                raise BadQuery("it wrote a wrong query")
    except Unavailable:
        raise
    except RagError as error:
        log.info("the LLM failed the trial of table queries, so counts are held back: %s", error)
        return False
    return True

"""Makes a source of a table query's result, and words an answer with many rows."""

from typing import Any

from msgspec.structs import replace

from triton_rag.rag.model import Candidate, FoundTable
from triton_rag.rag.steps.listing import citation
from triton_rag.rag.steps.table_choice import title_of
from triton_rag.search.tables.model import TableQuery, TableResult, describe_query
from triton_rag.text.markdown import as_code, as_text

# An LLM that copies more rows than this may drop some.
MOST_ROWS_RETOLD = 5


def result_source(table: FoundTable, query: TableQuery, result: TableResult) -> Candidate:
    asked = describe_query(query)
    text = f"Query on all {table.ref.rows} rows of {title_of(table.ref)}: {asked}.\n\n{_shown(result)}"
    passage = replace(
        table.found_by.passage, heading=table.ref.name, text=text, start=0, end=0, page=None, continues=False
    )
    return replace(table.found_by, passage=passage, query=asked, score=1, called="")


def word_result(
    table: FoundTable, query: TableQuery, result: TableResult
) -> tuple[str, list[dict[str, Any]]]:
    """Returns the answer and its citations."""
    opening = f"From {as_code(title_of(table.ref))}, {as_text(describe_query(query))} [1]"
    return f"{opening}:\n\n{_shown(result)}", [citation(opening, 0, 1)]


def _shown(result: TableResult) -> str:
    rows = [result.header, ["---"] * len(result.header), *result.rows]
    table = "\n".join(f"| {' | '.join(map(as_text, row))} |" for row in rows) if result.rows else "No rows."
    return "\n\n".join(filter(None, [table, " ".join(map(as_text, result.notes))]))

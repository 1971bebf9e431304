"""Makes a source of a table query's result, and an answer that says what was worked out from where."""

from typing import Any

from msgspec.structs import replace

from triton_rag.rag.model import Candidate, FoundTable
from triton_rag.rag.steps.listing import citation
from triton_rag.rag.steps.table_choice import title_of
from triton_rag.search.tables.model import TableQuery, TableResult, describe_query
from triton_rag.text.markdown import as_code, as_text


def result_source(table: FoundTable, query: TableQuery, result: TableResult) -> Candidate:
    asked, found_by = describe_query(query), table.found_by
    parts = [f"Query on all {table.ref.rows} rows of {title_of(table.ref)}: {asked}.", _table(result)]
    text = "\n\n".join(filter(None, [*parts, " ".join(map(as_text, result.notes))]))
    passage = replace(found_by.passage, heading=table.ref.name, text=text, start=0, end=0, page=None)
    return replace(found_by, passage=passage, query=asked, score=1, called="")


def word_result(
    table: FoundTable, query: TableQuery, result: TableResult
) -> tuple[str, list[dict[str, Any]]]:
    """Returns the answer and its citations."""
    is_single = query.compute != "rows" and not query.group_by
    verb = f" is {as_text(result.rows[0][0])}" if is_single else ""
    old = " (superseded)" * table.found_by.superseded
    opening = f"In {as_code(title_of(table.ref))}{old}, the {as_text(describe_query(query))}{verb} [1]"
    rest = [f"{opening}."] if is_single else [f"{opening}:", _table(result)]
    return "\n\n".join(filter(None, [*rest, " ".join(map(as_text, result.notes))])), [citation(opening, 0, 1)]


def _table(result: TableResult) -> str:
    rows = [result.header, ["---"] * len(result.header), *result.rows]
    return "\n".join(f"| {' | '.join(map(as_text, row))} |" for row in rows) if result.rows else "No rows."

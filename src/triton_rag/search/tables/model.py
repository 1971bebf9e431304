"""A table, a query on it, and the result. All travel as JSON between the server's steps."""

from typing import Annotated, Literal, NamedTuple

import msgspec

from triton_rag.documents.model import DataTable
from triton_rag.errors import RagError
from triton_rag.store.manifest import SegmentPath

Operator = Literal["=", "!=", ">", ">=", "<", "<=", "contains", "is empty", "is not empty"]
Compute = Literal["rows", "count", "count_distinct", "sum", "average", "median", "min", "max", "percent"]

MAX_RESULT_ROWS = 50


class BadQuery(RagError):
    """The query does not fit the table. The message says why, in words that an LLM can act on."""


class NotInTable(BadQuery):
    """The table lacks a column or a cell that was asked about."""


class QueryStopped(RagError):
    """The caller stopped the query, or it ran into the limit on time or memory."""


class TableGone(RagError):
    """The table's document was replaced or erased after it was found."""


class TableRef(DataTable, frozen=True, kw_only=True):
    collection: str
    doc_id: str
    # The segment's path within the collection, and the digest that names the file of rows there.
    segment: SegmentPath
    file: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{32}\Z")]


class Condition(msgspec.Struct, frozen=True):
    column: str
    op: Operator
    # For a date, a year, a month or a day, which means that whole period. `--03` is March of any year.
    value: str = ""
    # Whether the value names another column, of the same kind.
    is_column: bool = False


class TableQuery(msgspec.Struct, frozen=True, kw_only=True):
    # Several `=` or `contains` on one column are alternatives. All others must hold together.
    where: tuple[Condition, ...] = ()
    compute: Compute = "rows"
    # For `percent`: the rows that make up the whole.
    among: tuple[Condition, ...] = ()
    # What is computed, or what orders the rows. `count` ignores it, and without it `percent` is of the rows.
    column: str | None = None
    group_by: str | None = None
    # For a `group_by` of dates. None is by day.
    period: Literal["year", "month"] | None = None
    # Of the groups by what is computed, or of the rows by `column`.
    order: Literal["none", "highest", "lowest"] = "none"
    # With an order, those that tie with the last are kept too.
    limit: int | None = None
    # The columns of `rows`. Empty is all of them.
    show: tuple[str, ...] = ()


class TableResult(msgspec.Struct, frozen=True, kw_only=True):
    header: list[str]
    rows: list[list[str]]
    # How many of the table's rows meet the conditions.
    matched: int
    # How many rows the result has before any limit.
    total: int
    # Sentences on all that was left out: rows of totals, empty cells, and the causes of the next two.
    notes: list[str]
    # Whether it lacks rows that were asked for. The top three of a ranking do not.
    is_cut: bool = False
    # Whether hidden rows, cells that are no numbers, or mixed currencies may make it wrong.
    is_doubtful: bool = False
    # The conditions that, each on its own, no row of the table meets.
    unmatched: list[Condition] = []


class NamedValue(NamedTuple):
    value: str
    # False if the question has only some of its words, or words like them.
    is_whole: bool


def describe_query(query: TableQuery) -> str:
    """One line for people, such as `sum of Cost where Team = "Design", by Type, highest first`."""
    text = describe_compute(query)
    for word, conditions in (("where", query.where), ("among those where", query.among)):
        lists = alternatives(conditions)
        parts = [
            ("({})" if lists[1:] and each[1:] else "{}").format(" or ".join(map(_describe, each)))
            for each in lists
        ]
        text += f" {word} {' and '.join(parts)}" if parts else ""
    if query.group_by and query.compute != "rows":
        text += f", by {f'{query.period} of ' if query.period else ''}{query.group_by}"
    if query.compute == "rows" or query.group_by:
        ranked = f" {query.column}" if query.compute == "rows" else ""
        text += f", {query.order}{ranked} first" if query.order != "none" else ""
        text += f", top {query.limit}" if query.limit else ""
    return " ".join(text.split())


def describe_compute(query: TableQuery) -> str:
    of_rows = {"rows": "rows", "count": "number of rows", "percent": f"percent of {query.column or 'rows'}"}
    words = {"count_distinct": "number of distinct", "min": "lowest", "max": "highest"}
    return of_rows.get(query.compute) or f"{words.get(query.compute, f'{query.compute} of')} {query.column}"


def alternatives(where: tuple[Condition, ...]) -> list[list[Condition]]:
    """A row must meet one condition of each list."""
    lists: dict[object, list[Condition]] = {}
    for each in where:
        is_either = each.op in ("=", "contains")
        lists.setdefault((each.column, is_month(each.value)) if is_either else each, []).append(each)
    return list(lists.values())


def is_month(value: str) -> bool:
    return value[:2] == "--" and value[2:].isdecimal()


def _describe(condition: Condition) -> str:
    column, op, value = condition.column, condition.op, condition.value
    if op.endswith("empty") or condition.is_column:
        return f"{column} {op} {value}".rstrip()
    return f"month of {column} {op} {value[2:]}" if is_month(value) else f'{column} {op} "{value}"'

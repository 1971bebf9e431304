"""Runs a query on the rows of one table."""

import sqlite3
import statistics
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from pathlib import Path
from typing import Any

import msgspec

from triton_rag.documents.model import Column
from triton_rag.documents.tables.totals import UNSURE
from triton_rag.search.tables.conditions import Sql, has_words
from triton_rag.search.tables.database import opened
from triton_rag.search.tables.model import (
    MAX_RESULT_ROWS,
    BadQuery,
    TableQuery,
    TableRef,
    TableResult,
    describe_compute,
)

# `total` adds whole numbers exactly, as far as a float has digits for them, and never overflows.
_AGGREGATES = {
    "count_distinct": "count(DISTINCT {})",
    "sum": "iif(count({0}), total({0}), NULL)",
    "average": "avg({})",
    "median": "median_of(group_concat({}))",
    "min": "min({})",
    "max": "max({})",
}
_KINDS = {"count_distinct": (), "min": ("number", "date"), "max": ("number", "date")}
_PERIOD_CHARS = {"year": 4, "month": 7, None: 10}
_MAX_CONDITIONS = 50
_MAX_CELL_CHARS = 300
_EMPTY = "(empty)"


def run_query(
    ref: TableRef,
    query: TableQuery,
    should_stop: Callable[[], bool] = lambda: False,
    home: Path | None = None,
) -> TableResult:
    """Raises BadQuery, QueryStopped or TableGone. `should_stop` is asked every few milliseconds."""
    if len(query.where) > _MAX_CONDITIONS or (query.limit or 0) < 0:
        raise BadQuery(f"a query takes up to {_MAX_CONDITIONS} conditions, and no limit below 0")
    with opened(ref, home, should_stop) as db:
        db.create_function("median_of", 1, _median, deterministic=True)
        db.create_function("has_words", 2, has_words, deterministic=True)
        return _Run(db, ref, query).result()


class _Run:
    def __init__(self, db: sqlite3.Connection, ref: TableRef, query: TableQuery) -> None:
        self._db, self._ref, self._query, self._sql = db, ref, query, Sql(ref)
        self._table = f"rows{ref.number:d}"
        self._matching, self._counted = self._sql.matching(query.where), self._sql.counted(query.where)
        self._counted += f" AND {self._sql.matching(query.among)}" * bool(query.among)
        self._chosen = f"{self._table} WHERE {self._counted} AND {self._matching}"
        self._notes, self._doubts = list[str](), list(ref.gaps)
        # The column that is computed or ranked, and the SQL for its values.
        self._column, self._value = None, "NULL"
        is_ranked = query.compute == "rows" and query.order != "none"
        if query.compute in _AGGREGATES or is_ranked or (query.compute == "percent" and query.column):
            purpose = "an order" if query.compute == "rows" else query.compute
            kinds = _KINDS.get("max" if query.compute == "rows" else query.compute, ("number",))
            place, self._column = self._sql.column(query.column, purpose, *kinds)
            self._key = f"key{place}"
            self._value = self._key if not kinds else f"iif({self._key} < x'', {self._key}, NULL)"

    def result(self) -> TableResult:
        query = self._query
        counted, left_out = (f"FILTER (WHERE {sign}({self._counted}))" for sign in ("", "NOT "))
        [(matched, valued, totals, mark)] = self._select(
            f"count(*) {counted}, count({self._value}) {counted}, count(*) {left_out}, max(total) {left_out} "
            f"FROM {self._table} WHERE {self._matching} AND {self._sql.matching(query.among)}"
        )
        if totals and mark & UNSURE:
            self._doubts.append(f"Left out: {totals:,} row(s) that may be totals.")
        elif totals:
            self._notes.append(f"Left out: {totals:,} row(s) of totals.")
        self._note_omissions(matched - valued)
        header, rows, total, wanted = (
            self._rows(matched, valued) if query.compute == "rows" else self._groups()
        )
        if len(rows) < wanted:
            self._notes.append(f"Only the first {len(rows):,} of {wanted:,} rows of the result are shown.")
        conditions = (*query.where, *query.among)
        tests = ((each, f"1 FROM {self._table} WHERE {self._sql.test(each)} LIMIT 1") for each in conditions)
        return TableResult(
            header=header,
            rows=rows,
            matched=matched,
            total=total,
            notes=list(dict.fromkeys(self._notes + self._doubts)),
            is_cut=len(rows) < wanted,
            is_doubtful=bool(self._doubts),
            unmatched=[each for each, test in tests if not self._select(test)],
        )

    def _note_omissions(self, valueless: int) -> None:
        column, unread = self._column, 0
        if column and valueless:
            unread = self._note_unread(self._key, column, self._chosen)
            if valueless > unread:
                self._notes.append(f"Left out: {valueless - unread:,} row(s) with no value in {column.name}.")
        if column and len(column.units) > 1:
            self._doubts.append(f"{column.name} mixes {' and '.join(column.units)}, unconverted.")
        # A cell such as `over 500` may well meet a condition that it cannot be tested for.
        for name in dict.fromkeys(each.column for each in self._query.where if "empty" not in each.op):
            if (found := self._sql.column(name))[1].kind != "text":
                others = self._sql.matching(tuple(each for each in self._query.where if each.column != name))
                self._note_unread(f"key{found[0]}", found[1], f"{self._table} WHERE NOT total AND {others}")

    def _note_unread(self, key: str, column: Column, rows: str) -> int:
        [(count, example)] = self._select(f"count(*), min({key}) FROM {rows} AND {key} >= x''")
        if count:
            cells = f'{count:,} cell(s) of {column.name}, such as "{example.decode()[:40]}"'
            self._doubts.append(f"Left out: {cells}, with no {column.kind}.")
        return count

    def _rows(self, matched: int, valued: int) -> tuple[list[str], list[list[str]], int, int]:
        shown = dict(map(self._sql.column, self._query.show)) or dict(enumerate(self._ref.columns))
        if self._column:
            shown |= [self._sql.column(self._column.name)]
        source = f"(SELECT rowid AS place, {self._value} AS value FROM {self._chosen})"
        total = valued if self._column else matched
        found, wanted = self._first("place, value", source, "place", total)
        cells = ", ".join(
            f"substr(coalesce(cell{place}, key{place}, ''), 1, {_MAX_CELL_CHARS + 1})" for place in shown
        )
        rows = [self._select(f"{cells} FROM {self._table} WHERE rowid = {place}")[0] for place, _ in found]
        return [c.name for c in shown.values()], [[*map(_shortened, row)] for row in rows], total, wanted

    def _groups(self) -> tuple[list[str], list[list[str]], int, int]:
        query, source, header = self._query, self._chosen, [describe_compute(self._query)]
        value = _AGGREGATES.get(query.compute, "count(*)").format(self._value)
        if query.compute == "percent":
            # With conditions, it is the share of each group that meets them.
            source = f"{self._table} WHERE {self._counted}"
            whole = "count(*)" if query.where else self._ref.rows
            value = f"100.0 * count(*) FILTER (WHERE {self._matching}) / {whole}"
            if self._column:
                whole = (
                    f"total({self._value})" if query.where else f"(SELECT total({self._value}) FROM {source})"
                )
                value = f"100.0 * total({self._value}) FILTER (WHERE {self._matching}) / {whole}"
        if not query.group_by:
            return header, [[self._shown(self._select(f"{value} FROM {source}")[0][0])]], 1, 1
        place, column = self._sql.column(query.group_by)
        key, label = f"key{place}", f"iif(key{place} IS NULL, NULL, coalesce(cell{place}, key{place}))"
        if column.kind == "date":
            key = label = f"iif({key} < x'', substr({key}, 1, {_PERIOD_CHARS[query.period]}), {label})"
        elif query.period == "month" or (query.period and column.kind == "text"):
            raise BadQuery(f"a {query.period} needs a date column, and {column.name!r} is {column.kind}")
        groups = f"SELECT {label} AS label, {value} AS value FROM {source} GROUP BY {key}"
        if query.order != "none":
            groups += f" HAVING key{place} NOT NULL"
            if nameless := self._select(f"count(*) FROM {self._chosen} AND key{place} IS NULL")[0][0]:
                self._notes.append(f"Left out: {nameless:,} row(s) with no value in {column.name}.")
        self._db.execute(f"CREATE TEMP TABLE result AS {groups}", self._sql.values)
        [(total,)] = self._select(f"count({'*' if query.order == 'none' else 'value'}) FROM result")
        found, wanted = self._first("label, value", "result", "rowid", total)
        rows = [[_shortened(label or _EMPTY), self._shown(value)] for label, value in found]
        return [column.name, *header], rows, total, wanted

    def _first(self, columns: str, source: str, place: str, total: int) -> tuple[list[Any], int]:
        """Returns the rows to show, and how many were asked for."""
        limit = min(self._query.limit or total, total)
        if self._query.order == "none":
            most = min(limit, MAX_RESULT_ROWS)
            return self._select(f"{columns} FROM {source} ORDER BY {place} LIMIT {most:d}"), total
        order = f"value {'DESC' if self._query.order == 'highest' else 'ASC'}, {place}"
        found = self._select(
            f"{columns} FROM {source} WHERE value NOT NULL ORDER BY {order} LIMIT {MAX_RESULT_ROWS + 1}"
        )
        while 0 < limit < len(found) and found[limit][1] == found[limit - 1][1]:
            limit += 1
        if limit > (self._query.limit or total):
            self._notes.append("Rows that tie for the last place are included.")
        return found[: min(limit, MAX_RESULT_ROWS)], limit

    def _shown(self, value: float | str | None) -> str:
        compute, column = self._query.compute, self._column
        if value is None or isinstance(value, str):
            return value or _EMPTY
        if column is None or compute in ("count_distinct", "percent"):
            return f"{_rounded(Decimal(value))}%" if compute == "percent" else f"{value:,}"
        # Past 15 digits a float has only noise. A sum of fractions gathers some more.
        number = Context(15 if value == int(value) else 12).create_decimal(value).scaleb(-column.decimals)
        if compute == "average":
            number = _rounded(number)
        places = max(min(column.decimals, 2), -int(number.normalize().as_tuple().exponent))
        # A year has no separator.
        text = f"{number:{',' * (abs(number) >= 10_000 or compute == 'sum')}.{places}f}"
        unit = column.units[0] if len(column.units) == 1 else ""
        if unit == "%" or unit[-1:].isalpha():
            return f"{text}{' ' * (unit != '%')}{unit}"
        return f"{'-' * (number < 0)}{unit}{text.lstrip('-')}"

    def _select(self, sql: str) -> list[Any]:
        return self._db.execute(f"SELECT {sql}", self._sql.values).fetchall()


def _rounded(number: Decimal) -> Decimal:
    """To two decimals, or to four digits if that is more."""
    places = max(2, 3 - number.adjusted())
    return Decimal(f"{number.quantize(Decimal(10) ** -places, ROUND_HALF_UP, Context(400)).normalize():f}")


def _median(numbers: str | None) -> float | None:
    return statistics.median(msgspec.json.decode(f"[{numbers}]")) if numbers else None


def _shortened(cell: str) -> str:
    return cell if len(cell) <= _MAX_CELL_CHARS else f"{cell[:_MAX_CELL_CHARS]}…"

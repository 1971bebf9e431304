"""The form that the LLM fills in to query a table. It reads like SQL, which small models know best.

Guided decoding allows only the table's own columns, and nothing that the LLM writes becomes SQL.
"""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, get_args

import msgspec

from triton_rag.documents.model import Column, DataTable
from triton_rag.rag.generation.model import Chat
from triton_rag.search.tables.model import BadQuery, Compute, Condition, Operator, TableQuery

MAX_TOKENS = 220

_MAX_CONDITIONS, _MAX_SELECTED = 6, 3
_NAME_CHARS, _VALUE_CHARS = 48, 40
_FUNCTIONS: dict[str, Compute] = {
    "SUM": "sum",
    "AVG": "average",
    "MEDIAN": "median",
    "MIN": "min",
    "MAX": "max",
}
_PERIODS: dict[str, Literal["year", "month"]] = {"YEAR": "year", "MONTH": "month"}

_SYSTEM = """You turn a question about a table into a query, written as JSON.
- Put a condition in "where" for each thing that the question restricts, and for nothing else.
- Spell each value as the table does. Several "=" on one column mean any of them.
- A date may be a year, a month or a day: 2024, 2024-03 or 2024-03-15.
- COUNT(*) counts rows. If a column already holds the number that is asked for, take its SUM.
- PERCENT(*) is the share of all rows that meet the conditions.
- To rank or compare categories, use "group_by". To rank single rows, order by their column."""
_EXAMPLE_TABLE = """Table: rentals.csv, 812 rows
Rental_No: text, such as "R-101", "R-102"
Customer: text, such as "Adler Ltd", "Brio"
Vehicle: text, one of "Van", "Car", "Truck"
Depot: text, one of "Bergen", "Malmo", "Turku"
Days: number, from 1 to 30
Fee: number, from 40 to 5200
Start: date, from 2021-01-04 to 2024-12-20
Returned: text, one of "Y", "N\""""
_EXAMPLES: list[tuple[str, list[str], list[tuple[str, str, str]], dict[str, Any]]] = [
    (
        "How many vans went out from Turku?",
        ["COUNT(*)"],
        [("Vehicle", "=", "Van"), ("Depot", "=", "Turku")],
        {},
    ),
    (
        "what did brio pay in march 2023",
        ["SUM(Fee)"],
        [("Customer", "=", "Brio"), ("Start", "=", "2023-03")],
        {},
    ),
    (
        "Which depot has the most rentals that are still out?",
        ["Depot", "COUNT(*)"],
        [("Returned", "=", "N")],
        {"group_by": "Depot", "order_by": "COUNT(*) DESC", "limit": 1},
    ),
    (
        "top 3 priciest truck rentals",
        ["Rental_No", "Fee"],
        [("Vehicle", "=", "Truck")],
        {"order_by": "Fee DESC", "limit": 3},
    ),
    ("How many days did rental R-417 last?", ["Days"], [("Rental_No", "=", "R-417")], {}),
    (
        "How many different customers rented for 10 to 14 days?",
        ["COUNT(DISTINCT Customer)"],
        [("Days", ">=", "10"), ("Days", "<=", "14")],
        {},
    ),
    ("How many rental days did Malmo sell?", ["SUM(Days)"], [("Depot", "=", "Malmo")], {}),
    (
        "Are cars or vans dearer on average?",
        ["Vehicle", "AVG(Fee)"],
        [("Vehicle", "=", "Car"), ("Vehicle", "=", "Van")],
        {"group_by": "Vehicle"},
    ),
    ("What share of rentals cost over 2k?", ["PERCENT(*)"], [("Fee", ">", "2000")], {}),
]


class _Reply(msgspec.Struct):
    select: list[str]
    where: list[Condition]
    group_by: str | None
    order_by: str | None
    limit: int | None


class Form:
    def __init__(self, title: str, table: DataTable, columns: Sequence[Column]) -> None:
        """`columns` are those of the table that the LLM is shown."""
        self._title, self._table = title, table
        self._columns: dict[str, Column] = {}
        for column in columns:
            name = re.sub(r"\W+", "_", column.name.replace("%", " pct ")).strip("_")[:_NAME_CHARS] or "column"
            self._columns[f"{name}_{len(self._columns)}" if name in self._columns else name] = column
        self._computed: dict[str, tuple[Compute, str | None]] = {
            "COUNT(*)": ("count", None),
            "PERCENT(*)": ("percent", None),
        }
        self._groups: dict[str, tuple[str, Literal["year", "month"] | None]] = {}
        for name, column in self._columns.items():
            self._computed[f"COUNT(DISTINCT {name})"] = "count_distinct", column.name
            self._groups[name] = column.name, None
            for function, compute in _FUNCTIONS.items():
                if column.kind == "number" or (column.kind == "date" and compute in ("min", "max")):
                    self._computed[f"{function}({name})"] = compute, column.name
            if column.kind == "date":
                self._groups |= {
                    f"{word}({name})": (column.name, period) for word, period in _PERIODS.items()
                }

    def chat(self, question: str, named: Mapping[str, Sequence[str]]) -> Chat:
        """`named` has, by column, the cells' values that the question may mean."""
        turns = [("system", _SYSTEM)]
        for n, (asked, select, where, more) in enumerate(_EXAMPLES):
            conditions = [dict(zip(("column", "op", "value"), each, strict=True)) for each in where]
            query = {"select": select, "where": conditions, "group_by": None, "order_by": None, "limit": None}
            table = f"{_EXAMPLE_TABLE}\n\n" if n == 0 else ""
            turns += [("user", f"{table}Question: {asked}"), ("assistant", json.dumps(query | more))]
        lines = [
            f"Now another table. Today is {date.today()}.",
            f"Table: {self._title}, {self._table.rows} rows",
        ]
        lines += [
            _describe(name, column, named.get(column.name, ())) for name, column in self._columns.items()
        ]
        return [*turns, ("user", "\n".join([*lines, "", f"Question: {question}"]))]

    def schema(self) -> str:
        values = [*self._groups, *self._computed]
        condition = {
            "column": _one_of([*self._columns]),
            "op": _one_of(get_args(Operator)),
            "value": {"type": "string"},
        }
        orders = [f"{each} {way}" for each in (*self._columns, *self._computed) for way in ("DESC", "ASC")]
        fields = {
            "select": {"type": "array", "items": _one_of(values), "minItems": 1, "maxItems": _MAX_SELECTED},
            "where": {"type": "array", "items": _object(condition), "maxItems": _MAX_CONDITIONS},
            "group_by": _or_null(_one_of([*self._groups])),
            "order_by": _or_null(_one_of(orders)),
            "limit": _or_null({"type": "integer"}),
        }
        return json.dumps(_object(fields), ensure_ascii=False)

    def read(self, reply: str) -> TableQuery:
        try:
            return self._query(msgspec.json.decode(reply, type=_Reply))
        except (msgspec.DecodeError, KeyError):
            raise BadQuery("the query does not follow the form") from None

    def _query(self, reply: _Reply) -> TableQuery:
        where = tuple(
            dict.fromkeys(Condition(self._columns[c.column].name, c.op, c.value.strip()) for c in reply.where)
        )
        ordered, _, way = (reply.order_by or "").rpartition(" ")
        order: Literal["none", "highest", "lowest"] = (
            "highest" if way == "DESC" else "lowest" if way else "none"
        )
        limit = reply.limit if way and reply.limit and reply.limit > 0 else None
        plain = [each for each in reply.select if each in self._groups]
        show = tuple(self._groups[each][0] for each in plain)
        computed = [self._computed[each] for each in (*reply.select, ordered) if each in self._computed]
        if not computed:
            column = self._columns[ordered].name if ordered else None
            return TableQuery(where=where, column=column, order=order, limit=limit, show=show)
        compute, column = self._computed.get(ordered, computed[0]) if reply.group_by else computed[0]
        if compute in ("min", "max") and (not reply.group_by or limit):
            # The row says who or what has that value, too.
            order = "highest" if compute == "max" else "lowest"
            return TableQuery(where=where, column=column, order=order, limit=limit or 1, show=show)
        if not (grouped := reply.group_by or (plain[0] if plain and ordered else None)):
            return TableQuery(where=where, compute=compute, column=column)
        group_by, period = self._groups[grouped]
        return TableQuery(
            where=where,
            compute=compute,
            column=column,
            group_by=group_by,
            period=period,
            order=order,
            limit=limit,
        )


def _describe(name: str, column: Column, named: Sequence[str]) -> str:
    if column.kind != "text":
        return f"{name}: {column.kind}, from {' to '.join(column.examples)} {' '.join(column.units)}".rstrip()
    is_all = column.distinct <= len(column.examples)
    values = column.examples if is_all else dict.fromkeys([*named, *column.examples[:3]])
    shown = (
        json.dumps(each if each in named else each[:_VALUE_CHARS], ensure_ascii=False) for each in values
    )
    return f"{name}: text, {'one of' if is_all else 'such as'} {', '.join(shown)}"


def _one_of(values: Sequence[str]) -> dict[str, Any]:
    return {"type": "string", "enum": list(values)}


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "null"}]}


def _object(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}

"""Turns a query's columns and conditions into SQL. Only numbers of our own are ever written into it."""

import re
from decimal import Decimal

from triton_rag.documents.model import Column
from triton_rag.documents.tables.cells import names_total
from triton_rag.documents.tables.totals import UNNAMED, UNSURE
from triton_rag.documents.tables.values import fold, read_date, read_number
from triton_rag.search.tables.model import BadQuery, Condition, TableRef, alternatives, is_month

# Sorts after every date that begins with what stands before it.
_END = "~"


class Sql:
    """Collects the values that its SQL refers to."""

    def __init__(self, ref: TableRef) -> None:
        self._ref = ref
        self.values: dict[str, object] = {}

    def column(self, name: str | None, purpose: str = "", *kinds: str) -> tuple[int, Column]:
        for place, column in enumerate(self._ref.columns):
            if fold(column.name) == fold(name or ""):
                if kinds and column.kind not in kinds:
                    raise BadQuery(
                        f"{purpose} needs a {' or '.join(kinds)} column, and {name!r} is {column.kind}"
                    )
                return place, column
        names = ", ".join(repr(column.name) for column in self._ref.columns[:50])
        cause = f"there is no column {name!r}" if name else f"{purpose} needs a column"
        raise BadQuery(f"{cause}; the table has {names}")

    def matching(self, where: tuple[Condition, ...]) -> str:
        return " AND ".join(f"({' OR '.join(map(self.test, each))})" for each in alternatives(where)) or "1"

    def counted(self, where: tuple[Condition, ...]) -> str:
        """A row of totals counts only if the query asks for it by name, in each column that makes it one."""
        named = (
            each for each in where if each.op == "=" or (each.op == "contains" and names_total(each.value))
        )
        places = {self.column(each.column)[0] for each in named}
        return f"NOT total & ~{UNSURE + sum(1 << place for place in places if place < UNNAMED)}"

    def test(self, condition: Condition) -> str:
        op, value = condition.op, " ".join(condition.value.split())
        kinds = ("number", "date") if op[0] in "<>" else ()
        place, column = self.column(condition.column, op, *kinds)
        key = f"key{place}"
        if op.endswith("empty") or (not value and not kinds):
            return f"{key} IS {'' if op in ('is empty', '=') else 'NOT '}NULL"
        if condition.is_column:
            return self._compared(column, key, condition)
        if column.kind == "text":
            bound = self._bind(fold(value))
            return (
                f"(instr({key}, {bound}) AND has_words({key}, {bound}))"
                if op == "contains"
                else f"{key} IS {'NOT ' * (op == '!=')}{bound}"
            )
        if op == "contains" and column.kind == "number":
            raise BadQuery(f"contains needs a text column, and {column.name!r} is number")
        if column.kind == "date" and is_month(value):
            return f"substr({key}, 6, 2) {op.replace('contains', '=')} {self._bind(value[2:])}"
        if names_total(value) and not kinds:
            first = last = self._bind(fold(value).encode())
        else:
            first, last = map(self._bind, _span(column, value))
        if kinds:
            return f"({key} {op} {first if op in ('<', '>=') else last} AND {key} < x'')"
        return f"({key} BETWEEN {first} AND {last}) IS {'NOT ' * (op == '!=')}TRUE"

    def _compared(self, column: Column, key: str, condition: Condition) -> str:
        place, other = self.column(condition.value, "a comparison", column.kind)
        op, other_key = condition.op.replace("contains", "="), f"key{place}"
        scales = [f" * {10**each.decimals}" * (column.kind == "number") for each in (other, column)]
        return f"({key}{scales[0]} {op} {other_key}{scales[1]} AND max({key}, {other_key}) < x'')"

    def _bind(self, value: object) -> str:
        self.values[name := f"v{len(self.values)}"] = value
        return f":{name}"


def has_words(cell: str, part: str) -> bool:
    """`Kansas` is not in `Arkansas`."""
    left, right = (r"\b" * (end.isascii() and end.isalnum()) for end in (part[0], part[-1]))
    return bool(re.search(f"{left}{re.escape(part)}{right}", cell))


def _span(column: Column, value: str) -> tuple[object, object]:
    """The least and the greatest key that a value stands for."""
    if column.kind == "number":
        if not (number := read_number(value, False) or read_number(value, True)):
            raise BadQuery(f"{value[:80]!r} is no number, and {column.name!r} holds numbers")
        return (key := float(Decimal(number[0]).scaleb(column.decimals))), key
    readings = (
        {value} if re.fullmatch(r"\d{4}", value) else {read_date(value, each) for each in (True, False)}
    )
    if len(dates := list(filter(None, readings))) != 1:
        raise BadQuery(f"{column.name!r} holds dates; write {value[:80]!r} as YYYY, YYYY-MM or YYYY-MM-DD")
    # A cell that names only a month counts as its first day.
    return dates[0].removesuffix("-01") if len(dates[0]) == 10 else dates[0], dates[0] + _END

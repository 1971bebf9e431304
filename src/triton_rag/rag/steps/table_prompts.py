"""Asks the LLM for a table query in two ways, which go wrong on different questions."""

import json
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from triton_rag.documents.model import Column
from triton_rag.rag.generation.model import Chat
from triton_rag.rag.steps.table_choice import Fit, title_of
from triton_rag.rag.steps.table_examples import EXAMPLES, ShownTable
from triton_rag.rag.steps.table_language import identifiers

MAX_TOKENS = 200

_SYSTEM = """You answer a question about one table, t, with one SQL query.
Use only the conditions that the question sets, and all of them. Words that describe the whole table set none.
Write values as the table does. If the table has no column for something that is asked, \
write the name that it would have."""
_TYPES = {"text": "TEXT", "number": "REAL", "date": "DATE"}
_VALUE_CHARS, _FEW_VALUES, _VALUES_SHOWN, _NAMED_SHOWN = 40, 8, 3, 2


class Prompts(NamedTuple):
    fit: Fit
    question: str

    def writing(self, with_plan: bool) -> Chat:
        """With a plan, the table is a list after the question. Without, it is declared, and backwards."""
        opening = _opening(*self._table(), self.question, with_plan)
        return [*_examples(with_plan), ("user", f"{opening}Question: {self.question}")]

    def has_columns(self) -> Chat:
        return self._asking("\nDoes the table have a column for everything that the question needs?")

    def is_right(self, sql: str) -> Chat:
        return self._asking(
            f"Query: {sql}\n\nDoes the query work out exactly what the question asks, "
            "with the right columns and all of its conditions?"
        )

    def _asking(self, what: str) -> Chat:
        table = _listed(*self._table())
        return [("user", f"{table}\n\nQuestion: {self.question}\n{what} Reply with only Yes or No.")]

    def _table(self) -> tuple[ShownTable, dict[str, Column]]:
        """Cells like the question's words stand among the examples. Listed apart, all would be used."""
        fit, shown = self.fit, self.fit.columns(self.question)
        named = [(name, cell.value) for name, cells in fit.named.items() for cell in cells if cell.is_whole]
        named += [each for forms in fit.short_forms.values() for each in forms[:_NAMED_SHOWN]]
        named += [
            (name, cell.value)
            for name, cells in fit.named.items()
            for cell in cells[:_NAMED_SHOWN]
            if not cell.is_whole
        ][:_VALUES_SHOWN]
        names = {name: column for name, column in identifiers(fit.ref.columns).items() if column in shown}
        return ShownTable(title_of(fit.ref), fit.ref.rows, shown, [*dict.fromkeys(named)]), names


@cache
def _examples(with_plan: bool) -> Chat:
    chat = [("system", _SYSTEM)]
    for table, examples in EXAMPLES:
        for n, (asked, plan, sql) in enumerate(examples):
            opening = "" if n else _opening(table, identifiers(table.columns), asked, with_plan)
            reply = json.dumps({"plan": plan, "sql": sql} if with_plan else {"sql": sql})
            chat += [("user", f"{opening}Question: {asked}"), ("assistant", reply)]
    return chat


def _opening(table: ShownTable, names: Mapping[str, Column], question: str, with_plan: bool) -> str:
    if with_plan:
        return f"Question: {question}\n\n{_listed(table, names)}\n\n"
    lines = (f"  {name} {_TYPES[c.kind]}, -- {_values(c, table)}\n" for name, c in reversed([*names.items()]))
    return f"-- {table.title}, {table.rows} rows\nCREATE TABLE t (\n{''.join(lines)});\n\n"


def _listed(table: ShownTable, names: Mapping[str, Column]) -> str:
    lines = (f"{name}: {column.kind}, {_values(column, table)}" for name, column in names.items())
    return "\n".join([f"Table t: {table.title}, {table.rows} rows", *lines])


def _values(column: Column, table: ShownTable) -> str:
    if column.kind != "text":
        return " ".join([" to ".join(column.examples), *column.units])
    if column.distinct <= min(len(column.examples), _FEW_VALUES):
        return f"one of {', '.join(map(_quoted, column.examples))}"
    named = [cell for name, cell in table.named if name == column.name][:_NAMED_SHOWN]
    shown = [*dict.fromkeys([*named, *column.examples])][:_VALUES_SHOWN]
    return f"{column.distinct} values, such as {', '.join(map(_quoted, shown))}"


def _quoted(cell: str) -> str:
    return "'{}'".format(" ".join(cell[:_VALUE_CHARS].split()).replace("'", "''"))

"""Chooses the table that a question is about, by how many of its words the table has."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from triton_rag.documents.model import Column
from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.checks.tables import without_aggregates
from triton_rag.rag.model import FoundTable
from triton_rag.search.tables.model import NamedValue, TableRef
from triton_rag.search.tables.naming import values_named
from triton_rag.text.words import spelt_apart

_MOST_COLUMNS_SHOWN, _MOST_VALUES_SHOWN = 40, 4
# What a word counts for in a cell. A sheet that explains another's columns has their names as its cells.
_AS_A_CELL, _IN_A_CELL = 0.9, 0.4


class Fit(NamedTuple):
    table: FoundTable
    named: dict[str, list[NamedValue]]
    # The share of the question's words that the table has, and those that it lacks.
    share: float
    lacking: set[str]

    @property
    def ref(self) -> TableRef:
        return self.table.ref

    def columns(self, question: str) -> list[Column]:
        """Of a very wide table, those that the question speaks of and then the first."""
        asked, columns = terms(question), self.ref.columns
        ranked = sorted(
            columns, key=lambda c: not (c.name in self.named or terms(spelt_apart(c.name)) & asked)
        )
        return [column for column in columns if column in ranked[:_MOST_COLUMNS_SHOWN]]


def best_fits(tables: Sequence[FoundTable], question: str, home: Path | None) -> list[Fit]:
    """Returns the best, and any with the same columns and other rows that fits as well."""
    fits = (_fit(table, question, home) for table in tables)
    best, *others = sorted(fits, key=_standing)
    rivals = (
        fit for fit in others if (_standing(fit), fit.table.headers) == (_standing(best), best.table.headers)
    )
    return [
        best,
        *(fit for fit in rivals if (fit.ref.rows, fit.ref.columns) != (best.ref.rows, best.ref.columns)),
    ]


def title_of(ref: TableRef) -> str:
    return ", ".join(filter(None, [ref.doc_id, ref.name]))


def _standing(fit: Fit) -> tuple[float, float]:
    return -fit.share, fit.table.found_by.handicap


def _fit(table: FoundTable, question: str, home: Path | None) -> Fit:
    named, asked = values_named(table.ref, question, home), terms(without_aggregates(question))
    in_names = asked & terms(f"{table.title} {table.headers}")
    cells = asked & terms(" ".join(value for each in named.values() for value, is_whole in each if is_whole))
    rest = asked - in_names - cells
    # A word that is accounted for need not bring up every cell that has it.
    named = {
        column: kept[:_MOST_VALUES_SHOWN]
        for column, each in named.items()
        if (kept := [cell for cell in each if cell.is_whole or terms(cell.value) & rest])
    }
    partly = rest & terms(" ".join(value for each in named.values() for value, _ in each))
    found = len(in_names) + _AS_A_CELL * len(cells - in_names) + _IN_A_CELL * len(partly)
    return Fit(table, named, found / max(len(asked), 1), rest - partly)

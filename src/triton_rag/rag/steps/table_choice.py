"""Chooses the table that a question is about, by how many of its words the table has."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from triton_rag.documents.model import Column
from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.checks.tables import without_aggregates
from triton_rag.rag.model import OTHER_PERIODS, FoundTable
from triton_rag.rag.question.times import read_time
from triton_rag.search.tables.model import BadQuery, NamedValue, TableRef
from triton_rag.search.tables.naming import values_abbreviating, values_named
from triton_rag.text.words import content_words, singulars, spelt_apart

_MOST_COLUMNS_SHOWN, _MOST_VALUES_SHOWN = 40, 4
# What a word counts for in a cell. A sheet that explains another's columns has their names as its cells.
_AS_A_CELL, _IN_A_CELL = 0.9, 0.3
# Terms are only the starts of words, which `employee` and `employed` share.
_VERBATIM = 0.1
_CLOSE, _IN_PERIOD = 0.2, 1.0
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]+( [A-Z][a-z]+)*")


class Fit(NamedTuple):
    table: FoundTable
    named: dict[str, list[NamedValue]]
    # The share of the question's words that the table has, and those that it lacks.
    share: float
    lacking: set[str]
    # For each name that it lacks, the columns and cells that may be short for it.
    short_forms: Mapping[str, list[tuple[str, str]]] = MappingProxyType({})

    @property
    def ref(self) -> TableRef:
        return self.table.ref

    def columns(self, question: str) -> list[Column]:
        """Of a very wide table, those that the question speaks of and then the first."""
        asked, columns = terms(question), self.ref.columns
        ranked = sorted(columns, key=lambda c: not (c.name in self.named or column_terms(c) & asked))
        return [column for column in columns if column in ranked[:_MOST_COLUMNS_SHOWN]]


def best_fits(tables: Sequence[FoundTable], question: str, home: Path | None) -> list[Fit]:
    """Returns the best table, and those that come close."""
    fits = sorted((_fit(table, question, home) for table in tables), key=_standing)
    return [fit for fit in fits if fit.share >= fits[0].share - _CLOSE]


def check_rivals(fit: Fit, fits: Sequence[Fit]) -> None:
    """Raises if a table with the same columns and other rows fits as well, since a total may need both."""
    if OTHER_PERIODS in fit.ref.gaps:
        raise BadQuery("its rows go on in the files of other periods, so name one period")
    alike = [f for f in fits if f.table.headers == fit.table.headers and _standing(f) <= _standing(fit)]
    if rivals := [f.ref for f in alike if (f.ref.rows, f.ref.columns) != (fit.ref.rows, fit.ref.columns)]:
        raise BadQuery(f"its columns are also in {'; '.join(map(title_of, rivals))}, so name one table")


def column_terms(column: Column) -> set[str]:
    return terms(spelt_apart(column.name))


def title_of(ref: TableRef) -> str:
    return ", ".join(filter(None, [ref.doc_id, ref.name]))


def _standing(fit: Fit) -> tuple[float, float]:
    return -fit.share, fit.table.found_by.handicap


def _fit(table: FoundTable, question: str, home: Path | None) -> Fit:
    named, asked = values_named(table.ref, question, home), terms(without_aggregates(question))
    names = f"{table.title} {table.headers}"
    dates = [column.examples for column in table.ref.columns if column.kind == "date" and column.examples]
    years = {
        word for word in asked for ends in dates if len(word) == 4 and ends[0][:4] <= word <= ends[-1][:4]
    }
    in_names = asked & terms(names) | years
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
    found += _VERBATIM * len({*singulars(" ".join(content_words(question)))} & {*singulars(names)})
    # Of a sheet for each month, the one of the month that is asked about fits best.
    periods = [(str(each.first), f"{each.last}~") for each in read_time(question, date.today()).periods]
    found += _IN_PERIOD * any(
        ends[0] <= last and first <= ends[-1] for first, last in periods for ends in dates
    )
    lacking = {word for word in rest - partly if word.isalpha()}
    missing = (name[0] for name in _NAME.finditer(question) if terms(name[0]) & (lacking | partly))
    short_forms = {name: forms for name in missing if (forms := values_abbreviating(table.ref, name, home))}
    return Fit(table, named, found / max(len(asked), 1), lacking, short_forms)

"""Chooses the table that a question is about, by how many of its words the table has."""

import re
from collections import Counter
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
_IN_THE_TITLE, _AS_A_CELL, _IN_A_CELL, _AS_A_YEAR = 1.3, 0.8, 0.3, 0.5
# Terms are only the starts of words, which `employee` and `employed` share.
_VERBATIM, _IN_PERIOD = 0.1, 0.05
_NEARLY_AS_GOOD = 0.8
_SHORTEST_STEM = 3
_YEAR = re.compile(r"(1[89]|20)\d\d")
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]+( [A-Z][a-z]+)*")


class Fit(NamedTuple):
    table: FoundTable
    named: dict[str, list[NamedValue]]
    # What each of the question's words that the table has counts for, and those that it lacks.
    found: Mapping[str, float]
    lacking: set[str]
    score: float = 0
    # For each name that it lacks, the columns and cells that may be short for it.
    short_forms: Mapping[str, list[tuple[str, str]]] = MappingProxyType({})

    @property
    def ref(self) -> TableRef:
        return self.table.ref

    @property
    def share(self) -> float:
        return sum(min(each, 1) for each in self.found.values()) / max(len(self.found) + len(self.lacking), 1)

    def columns(self, question: str) -> list[Column]:
        """Of a very wide table, those that the question speaks of and then the first."""
        asked, columns = terms(question), self.ref.columns
        ranked = sorted(columns, key=lambda c: not (c.name in self.named or column_terms(c) & asked))
        return [column for column in columns if column in ranked[:_MOST_COLUMNS_SHOWN]]


def best_fits(tables: Sequence[FoundTable], question: str, home: Path | None) -> list[Fit]:
    """Returns the best first. A word that many of the tables have says little."""
    fits = [_fit(table, question, home) for table in tables]
    holders = Counter(word for fit in fits for word, weight in fit.found.items() if weight > _IN_A_CELL)
    scores = (
        sum(weight / max(holders[word], 1) ** 0.5 for word, weight in fit.found.items()) for fit in fits
    )
    return sorted(
        (fit._replace(score=fit.score + s) for fit, s in zip(fits, scores, strict=True)), key=_standing
    )


def in_order_of_trial(fits: Sequence[Fit], leading: FoundTable | None) -> list[Fit]:
    """Of those that fit nearly as well as the best, the one that leads the search comes first."""
    near = [fit for fit in fits if fit.score >= _NEARLY_AS_GOOD * fits[0].score]
    return sorted(
        near, key=lambda fit: not leading or fit.table.found_by.document != leading.found_by.document
    )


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
    return -round(fit.score, 3), fit.table.found_by.handicap


def _fit(table: FoundTable, question: str, home: Path | None) -> Fit:
    named, asked = values_named(table.ref, question, home), terms(without_aggregates(question))
    spans = [column.examples for column in table.ref.columns if column.examples and is_of_time(column)]
    years = {
        word for word in asked for ends in spans if len(word) == 4 and ends[0][:4] <= word <= ends[-1][:4]
    }
    in_title, in_headers = (_named_by(names, question) & asked for names in (table.title, table.headers))
    cells = asked & terms(" ".join(value for each in named.values() for value, is_whole in each if is_whole))
    rest = asked - in_title - in_headers - years - cells
    # A word that is accounted for need not bring up every cell that has it.
    named = {
        column: kept[:_MOST_VALUES_SHOWN]
        for column, each in named.items()
        if (kept := [cell for cell in each if cell.is_whole or terms(cell.value) & rest])
    }
    partly = rest & terms(" ".join(value for each in named.values() for value, _ in each))
    kinds = (partly, years, cells, in_headers, in_title)
    weights = (_IN_A_CELL, _AS_A_YEAR, _AS_A_CELL, 1, _IN_THE_TITLE)
    found = {word: weight for kind, weight in zip(kinds, weights, strict=True) for word in kind}
    verbatim = {*singulars(" ".join(content_words(question)))} & {
        *singulars(f"{table.title} {table.headers}")
    }
    # Of a sheet for each month, the one of the month that is asked about fits best.
    periods = [(str(each.first), f"{each.last}~") for each in read_time(question, date.today()).periods]
    is_timely = any(ends[0] <= last and first <= ends[-1] for first, last in periods for ends in spans)
    lacking = {word for word in rest - partly if word.isalpha()}
    missing = (name[0] for name in _NAME.finditer(question) if terms(name[0]) & (lacking | partly))
    short_forms = {name: forms for name in missing if (forms := values_abbreviating(table.ref, name, home))}
    return Fit(table, named, found, lacking, _VERBATIM * len(verbatim) + _IN_PERIOD * is_timely, short_forms)


def is_of_time(column: Column) -> bool:
    return column.kind == "date" or (column.kind == "number" and all(map(_YEAR.fullmatch, column.examples)))


def _named_by(names: str, question: str) -> set[str]:
    """Names are cut short and run together: `pop` is "population", and `banklist` has "bank"."""
    own = [each for each in content_words(names) if each.isalpha() and len(each) >= _SHORTEST_STEM]
    alike = (
        word
        for word in content_words(question)
        for stem in singulars(word)
        if any(word.startswith(name) or (len(stem) > _SHORTEST_STEM and stem in name) for name in own)
    )
    return terms(" ".join([names, *alike]))

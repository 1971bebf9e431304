"""Finds documents by metadata and by permission.

Document numbers are stored in the order of their terms, so a value or a range is one slice of them.
"""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from triton_rag.documents.groups import AND, entries_held
from triton_rag.search.dates import parse_moment
from triton_rag.search.filters import OPERATORS, NoneOf, OneOf, Range, Term, as_term
from triton_rag.search.repeats import Repeats, write_repeats
from triton_rag.store.arrays import blocks, map_array
from triton_rag.store.permissions import label_of
from triton_rag.store.tables import Store

_POSTINGS_FILE = "postings.i32"
_OWNERS_FILE = "documents.i32"
# No filter can spell these kinds.
_GROUP = "group"
_UNLABELLED = Term("unlabelled", "")


def write_fields(folder: Path, db: sqlite3.Connection) -> None:
    db.execute("CREATE TEMP TABLE postings (key, kind, value, document)")
    documents = db.execute("SELECT number, metadata FROM main.documents")
    db.executemany("INSERT INTO temp.postings VALUES (?, ?, ?, ?)", _postings(documents))
    db.execute("CREATE INDEX temp.in_order ON postings (key, kind, value, document)")
    db.executemany(
        "INSERT INTO main.terms VALUES (?, ?, ?, ?, ?)",
        _slices(
            db.execute("SELECT key, kind, value, count(*) FROM postings GROUP BY 1, 2, 3 ORDER BY 1, 2, 3")
        ),
    )
    in_order = db.execute("SELECT document FROM postings ORDER BY key, kind, value, document")
    _write_numbers(folder / _POSTINGS_FILE, in_order)
    _write_numbers(folder / _OWNERS_FILE, db.execute("SELECT document FROM main.passages ORDER BY row"))
    write_repeats(folder, db)


class Fields:
    """A segment's index of metadata. The masks that it returns have one entry for each document."""

    def __init__(self, store: Store, documents: int) -> None:
        self._store, self._documents = store, documents
        self._postings = map_array(store.folder / _POSTINGS_FILE, "<i4")
        self._owners = map_array(store.folder / _OWNERS_FILE, "<i4")
        self._repeats = Repeats(store.folder)
        joint = "SELECT value FROM terms WHERE key = '' AND kind = ? AND instr(value, ?)"
        self._joint = [entry for (entry,) in store.query(joint, [_GROUP, AND])]

    def everything(self) -> NDArray[np.bool_]:
        return np.ones(self._documents, np.bool_)

    def matching(self, condition: OneOf | NoneOf | Range) -> NDArray[np.bool_]:
        if isinstance(condition, NoneOf):
            return ~self.matching(condition.excluded)
        if isinstance(condition, OneOf):
            slices = self._equal(condition.key, condition.terms)
        else:
            slices = self._between(condition)
        if not condition.moments:
            return self._mask(slices)
        # Dates sort as text, except on the days around those in the condition. There, each is judged alone.
        chosen = np.zeros(len(self._postings), np.bool_)
        for first, stop in slices:
            chosen[first:stop] = True
        sql = (
            "SELECT value, first, stop FROM terms WHERE key = ? AND kind = 'string' AND value BETWEEN ? AND ?"
        )
        for day in {day for moment in condition.moments for day in moment.nearby_days()}:
            for text, first, stop in self._store.query(sql, [condition.key, day, f"{day}~"]):
                if moment := parse_moment(text):
                    chosen[first:stop] = condition.admits(text, moment)
        mask = np.zeros(self._documents, np.bool_)
        mask[self._postings[chosen]] = True
        return mask

    def labelled(self, groups: Collection[str], *, or_unlabelled: bool) -> NDArray[np.bool_]:
        terms = [Term(_GROUP, group) for group in entries_held(groups, self._joint) if as_term(group)]
        return self._mask(self._equal("", [*terms, _UNLABELLED] if or_unlabelled else terms))

    def to_rows(self, documents: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
        """The rows to search in these documents, without repeated quotations. None is every row."""
        repeated = self._repeats.rows(documents)
        if documents.all() and not len(repeated):
            return None
        rows = documents.take(self._owners)
        rows[repeated] = False
        rows.flags.writeable = False  # Callers share it.
        return rows

    def _equal(self, key: str, terms: Iterable[Term]) -> list[tuple[int, int]]:
        sql = "SELECT first, stop FROM terms WHERE key = ? AND kind = ? AND value = ?"
        return [found for term in terms for found in self._store.query(sql, [key, *term])]

    def _between(self, condition: Range) -> list[tuple[int, int]]:
        bounds = "".join(f" AND value {OPERATORS[operator]} ?" for operator, _ in condition.bounds)
        rest = f"FROM terms WHERE key = ? AND kind = ?{bounds} ORDER BY value"
        parameters = [condition.key, condition.kind, *(value for _, value in condition.bounds)]
        ends = f"SELECT (SELECT first {rest} LIMIT 1), (SELECT stop {rest} DESC LIMIT 1)"
        [(first, stop)] = self._store.query(ends, parameters * 2)
        return [] if first is None else [(first, stop)]

    def _mask(self, slices: Iterable[tuple[int, int]]) -> NDArray[np.bool_]:
        mask = np.zeros(self._documents, np.bool_)
        for first, stop in slices:
            mask[self._postings[first:stop]] = True
        return mask


def _postings(documents: Iterable[tuple[int, bytes]]) -> Iterator[tuple[str, str, str | float, int]]:
    for number, encoded in documents:
        metadata = msgspec.json.decode(encoded)
        for key, value in metadata.items():
            for item in value if isinstance(value, list) else [value]:
                if term := as_term(item):
                    yield key, *term, number
        label = label_of(metadata)
        for term in [_UNLABELLED] if label is None else [Term(_GROUP, group) for group in label]:
            yield "", *term, number


def _slices(counts: Iterable[tuple[str, str, object, int]]) -> Iterator[tuple[str, str, object, int, int]]:
    first = 0
    for key, kind, value, count in counts:
        yield key, kind, value, first, first + count
        first += count


def _write_numbers(file: Path, rows: Iterable[tuple[int]]) -> None:
    with file.open("wb") as stream:
        for block in blocks((number for (number,) in rows), 65536):
            stream.write(np.array(block, "<i4").tobytes())

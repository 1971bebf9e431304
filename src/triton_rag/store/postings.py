"""A segment's index of metadata.

Document numbers are stored in the order of their terms, so a value or a range is one slice of them.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat, starmap
from pathlib import Path

import numpy as np

from triton_rag.store.arrays import blocks, map_array
from triton_rag.store.draft import SegmentDraft
from triton_rag.store.tables import Store

# A key, the kind of its value, and the value.
Term = tuple[str, str, object]
Slice = tuple[int, int]

_POSTINGS_FILE = "postings.i32"
_OWNERS_FILE = "documents.i32"


def write_postings(draft: SegmentDraft, postings: Iterable[tuple[str, str, object, int, int]]) -> None:
    """Takes each term with the first number and the count of a run of documents that have it."""
    db = draft.db
    db.execute("CREATE TEMP TABLE postings (key, kind, value, document, n)")
    db.executemany("INSERT INTO temp.postings VALUES (?, ?, ?, ?, ?)", postings)
    db.execute("CREATE INDEX temp.in_order ON postings (key, kind, value, document, n)")
    db.execute(
        "INSERT INTO main.terms SELECT key, kind, value, sum(n) OVER so_far - n, sum(n) OVER so_far "
        "FROM (SELECT key, kind, value, sum(n) AS n FROM postings GROUP BY 1, 2, 3) "
        "WINDOW so_far AS (ORDER BY key, kind, value)"
    )
    in_order = db.execute("SELECT document, n FROM postings ORDER BY key, kind, value, document")
    _write_numbers(draft.folder / _POSTINGS_FILE, (range(first, first + n) for first, n in in_order))
    owners = db.execute("SELECT number, row_count FROM main.documents ORDER BY number")
    _write_numbers(draft.folder / _OWNERS_FILE, starmap(repeat, owners))


class Postings:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.documents = map_array(store.folder / _POSTINGS_FILE, "<i4")
        # The document of each passage.
        self.owners = map_array(store.folder / _OWNERS_FILE, "<i4")

    def equal(self, terms: Iterable[Term]) -> list[Slice]:
        sql = "SELECT first, stop FROM terms WHERE key = ? AND kind = ? AND value = ?"
        return [found for term in terms for found in self._store.query(sql, term)]

    def between(self, key: str, kind: str, bounds: Sequence[tuple[str, object]]) -> list[Slice]:
        """Each bound is an operator such as `<=`, and a value."""
        tests = "".join(f" AND value {operator} ?" for operator, _ in bounds)
        rest = f"FROM terms WHERE key = ? AND kind = ?{tests} ORDER BY value"
        ends = f"SELECT (SELECT first {rest} LIMIT 1), (SELECT stop {rest} DESC LIMIT 1)"
        [(first, stop)] = self._store.query(ends, [key, kind, *(value for _, value in bounds)] * 2)
        return [] if first is None else [(first, stop)]

    def starting_with(self, key: str, start: str) -> list[tuple[str, int, int]]:
        """Returns the strings that go on in ASCII, each with its slice."""
        sql = (
            "SELECT value, first, stop FROM terms WHERE key = ? AND kind = 'string' AND value BETWEEN ? AND ?"
        )
        return self._store.query(sql, [key, start, f"{start}~"])

    def containing(self, key: str, kind: str, part: str) -> list[str]:
        sql = "SELECT value FROM terms WHERE key = ? AND kind = ? AND instr(value, ?)"
        return [value for (value,) in self._store.query(sql, [key, kind, part])]


def _write_numbers(file: Path, rows: Iterable[Iterable[int]]) -> None:
    with file.open("wb") as stream:
        for block in blocks(chain.from_iterable(rows), 65536):
            stream.write(np.array(block, "<i4").tobytes())

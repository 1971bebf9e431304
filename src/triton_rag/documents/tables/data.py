"""Keeps the rows of a document's tables as data, in one SQLite database.

`rows0` is the first table. Its column `key0` is what the first cell is compared by, `cell0` is the cell as it
is shown, if that differs, and `total` marks a row of totals. `names` finds the text cells by their words.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, zip_longest

from triton_rag.documents.cleaning import compose
from triton_rag.documents.model import DataTable, TableData
from triton_rag.documents.tables.cells import Exact, Row, is_amount, is_lone, is_remark, is_sign, plain
from triton_rag.documents.tables.columns import TypedColumn, type_column, uses_decimal_comma
from triton_rag.documents.tables.totals import mark_totals
from triton_rag.documents.tables.values import fold
from triton_rag.text.words import word_starts

# SQLite allows 2,000, and each needs two.
_MAX_COLUMNS = 990
_LEAST_ROWS_WITHOUT_HEADER = 10
_MAX_NAME_CHARS = 120
_SAMPLE = 300
# The opening of a very long table is embedded, so that a question about its subject finds it.
_EMBEDDED_CHARS = 10_000


@dataclass
class FoundTable:
    name: str
    labels: Sequence[str]
    # Each with the name of the section that it falls under. Blank rows are kept.
    rows: list[tuple[str, Row]]
    start: int
    end: int
    gaps: list[str]
    decimal_comma: bool = False


def keep_tables(found: Sequence[FoundTable], text: str, most_embedded: int) -> TableData | None:
    typed = [(table, columns) for table in found if (columns := _columns(table))]
    if not typed:
        return None
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(
            "PRAGMA page_size = 1024; CREATE VIRTUAL TABLE names USING "
            "fts5(words, place UNINDEXED, cell UNINDEXED, detail = none, columnsize = 0)"
        )
        tables = tuple(_write(db, number, *each) for number, each in enumerate(typed))
        db.commit()
        long = (table for table in tables if table.rows > most_embedded)
        spans = ((text.find("\n\n", table.start + _EMBEDDED_CHARS), table.end - 2) for table in long)
        return TableData(
            tables, db.serialize(), tuple((start, end) for start, end in spans if 0 < start < end)
        )


def names_of(table: int) -> tuple[int, int]:
    """The first and the last row of `names` that a table may have."""
    return table << 32, ((table + 1) << 32) - 1


def _columns(table: FoundTable) -> list[TypedColumn]:
    records = list(_records(table))
    if len(records) < (2 if table.labels else _LEAST_ROWS_WITHOUT_HEADER):
        return []
    sections, rows = zip(*records, strict=True)
    if not table.labels and not any(cell and is_amount(cell) for cell in rows[0]):
        table.gaps.append("The table has no clear header, so one may have been counted as a row.")
    named = zip_longest(table.labels, zip_longest(*rows, fillvalue=""), fillvalue="")
    columns = [
        (label, list(map(_cleaned, cells)))
        for label, cells in named
        if any(cells) and not all(map(is_sign, filter(None, cells)))
    ]
    columns += [("Section", list(sections))] * any(sections)
    if not (1 if table.labels else 2) <= len(columns) <= _MAX_COLUMNS:
        return []
    comma = uses_decimal_comma(
        chain.from_iterable(cells[:_SAMPLE] for _, cells in columns), table.decimal_comma
    )
    typed: dict[str, TypedColumn] = {}
    for place, (label, cells) in enumerate(columns, 1):
        name = _cleaned(label) or f"Column {place}"
        while fold(name) in typed:
            name += f" ({place})"
        typed[fold(name)] = type_column(name, cells, comma)
    return list(typed.values())


def _cleaned(cell: str | None) -> str:
    return (cell if cell.isascii() or isinstance(cell, Exact) else compose(cell)) if cell else ""


def _records(table: FoundTable) -> Iterator[tuple[str, Row]]:
    """Leaves out the headings of sections, and notes. Any other lone cell is a record."""
    sections = {name for section in {section for section, _ in table.rows} for name in section.split(" > ")}
    is_wide, after_blank = sum(map(bool, table.labels)) != 1, False
    for section, row in table.rows:
        if not any(row):
            after_blank = True
        elif not (is_wide and is_lone(row)):
            after_blank = False
            yield section, row
        elif not (after_blank or is_remark(row) or plain(row).rstrip(":") in sections):
            yield section, row


def _write(db: sqlite3.Connection, number: int, table: FoundTable, columns: list[TypedColumn]) -> DataTable:
    marks = mark_totals(columns)
    # NUMERIC stores a whole number as an integer.
    keys = (f"key{n} {'NUMERIC' * (each.column.kind == 'number')}" for n, each in enumerate(columns))
    cells = (f"cell{n}" for n in range(len(columns)))
    db.execute(f"CREATE TABLE rows{number} (total, {', '.join([*keys, *cells])})")
    shown = (
        (None if cell in (key, "") else str(cell) for cell, key in zip(texts, compared, strict=True))
        for _, texts, compared in columns
    )
    rows = zip(marks, *(each.keys for each in columns), *shown, strict=True)
    db.executemany(f"INSERT INTO rows{number} VALUES (?{', ?, ?' * len(columns)})", rows)
    texts = [
        (place, str(cell))
        for place, each in enumerate(columns)
        if each.column.kind == "text"
        for cell in dict(zip(each.keys[::-1], each.cells[::-1], strict=True)).values()
        if 0 < len(cell) <= _MAX_NAME_CHARS
    ]
    # A search takes only the first few that have a word, and the shortest are the likeliest to be meant.
    texts.sort(key=lambda text: len(text[1]))
    names = (
        (row, " ".join(word_starts(cell)), place, cell)
        for row, (place, cell) in enumerate(texts, names_of(number)[0])
    )
    db.executemany("INSERT INTO names (rowid, words, place, cell) VALUES (?, ?, ?, ?)", names)
    counted = [not mark for mark in marks]
    return DataTable(
        name=table.name,
        rows=sum(counted),
        columns=tuple(each.described(counted) for each in columns),
        number=number,
        start=table.start,
        end=table.end,
        gaps=tuple(table.gaps),
    )

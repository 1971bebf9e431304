"""Writes tables a row a block, each value beside its header, so that any passage of them makes sense."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from triton_rag.documents.draft import DocumentDraft

# None continues the cell on its left. A cell merged downwards is repeated in each of its rows.
Row = Sequence[str | None]

_NUMBER = re.compile(r"[-+−(]?[$€£¥]? ?\d[\d.,:/ '-]*[%$€£)]?")
_YEAR = re.compile(r"(19|20)\d\d([-/.]\d\d?){0,2}")
_MAX_HEADER_CHARS = 200
_MAX_TITLE_ROWS = 10
_MAX_SPAN = 1000


class Cell(NamedTuple):
    text: str
    columns: int = 1
    rows: int = 1


def spread(rows: Iterable[Iterable[Cell]]) -> Iterator[Row]:
    """Lays out cells that span, in a format that leaves out the cells which they cover."""
    hanging: dict[int, tuple[str | None, int]] = {}
    for number, cells in enumerate(rows):
        row = {column: text for column, (text, until) in hanging.items() if number < until}
        column = 0
        for cell in cells:
            while column in row:
                column += 1
            for text in [cell.text] + [None] * (min(cell.columns, _MAX_SPAN) - 1):
                row[column] = text
                if cell.rows > 1:
                    hanging[column] = (text, number + cell.rows)
                column += 1
        yield [row.get(column, "") for column in range(max(row, default=-1) + 1)]


def add_table(draft: DocumentDraft, rows: Iterable[Row], headed: bool | None = None) -> None:
    """The entry point for every format. `headed` says whether there is a header, for formats that tell."""
    table = [row for row in map(_tidy, rows) if any(row)]
    top = _title_rows(table)
    if headed is None:
        headed = bool(table) and _looks_like_header(table[top])
    if not headed:
        top = len(table)
    body = top + (2 if _has_second_header(table[top : top + 3]) else 1)
    headers = _headers(table[top:body])
    with draft.block():
        for row in table[:body]:
            draft.add(" | ".join(filter(None, row)))
        for row in table[body:]:
            draft.add(" | ".join(_labelled(row, headers)))


def add_sheet(draft: DocumentDraft, rows: Iterable[Row]) -> None:
    """A sheet may hold several tables. Blank rows alone do not end one: a new header has to follow."""
    groups: list[list[Row]] = [[]]
    for row in map(_tidy, rows):
        if any(row):
            groups[-1].append(row)
        elif groups[-1]:
            groups.append([])
    table: list[Row] = []
    for group in groups:
        if table and _has_number(table[-1]) and _starts_table(group):
            add_table(draft, table)
            table = []
        table += group
    add_table(draft, table)


def _tidy(row: Row) -> Row:
    return [cell and " ".join(cell.split()) for cell in row]


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _has_number(row: Row) -> bool:
    return any(cell and _NUMBER.fullmatch(cell) for cell in row)


def _starts_table(rows: list[Row]) -> bool:
    top = _title_rows(rows)
    if len(rows) < top + 2:
        return False
    header, first = rows[top : top + 2]
    return _filled(header) >= max(2, _filled(first) - 1) and not _has_number(header) and _has_number(first)


def _title_rows(table: list[Row]) -> int:
    """Rows above the header fill at most half as many cells as the fullest do."""
    widest = max(map(_filled, table[: _MAX_TITLE_ROWS * 3]), default=0)
    for number, row in enumerate(table[:_MAX_TITLE_ROWS]):
        filled = _filled(row)
        blank_corner = not row[0] and filled == widest - 1
        if filled * 2 > widest or blank_corner or (filled > 1 and None in row):
            return number
    return 0


def _looks_like_header(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    is_form = len(cells) > 1 and cells[0].endswith(":") and not cells[1].endswith(":")
    amounts = [bool(_NUMBER.fullmatch(cell)) and not _YEAR.fullmatch(cell) for cell in cells]
    # Numbers do head columns, as sizes or dates, but then all except the first.
    is_scale = len(cells) > 3 and all(amounts[1:]) and not (row[0] and amounts[0])
    is_data = any(amounts) and not is_scale
    return not (is_form or is_data or max(map(len, cells)) > _MAX_HEADER_CHARS)


def _has_second_header(rows: list[Row]) -> bool:
    """A header that spans columns has narrower ones below it."""
    return len(rows) == 3 and None in rows[0] and not _has_number(rows[1]) and _looks_like_header(rows[1])


def _headers(rows: list[Row]) -> list[str]:
    lines = []
    for row in rows:
        line = [""]
        for cell in row:
            line.append(line[-1] if cell is None else cell.rstrip(":")[:_MAX_HEADER_CHARS])
        lines.append(line[1:])
    return [" ".join(dict.fromkeys(filter(None, column))) for column in zip_longest(*lines)]


def _labelled(row: Row, headers: list[str]) -> Iterator[str]:
    for column, value in enumerate(row):
        if not value:
            continue
        stop = column + 1
        while stop < len(row) and row[stop] is None:
            stop += 1
        spans_all = column == 0 and stop >= len(headers)
        label = "" if spans_all else " / ".join(dict.fromkeys(filter(None, headers[column:stop])))
        yield f"{label}: {value}" if label else value

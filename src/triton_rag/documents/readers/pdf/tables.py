"""Hands a page's tables to the writer that all formats share, and carries headers across page breaks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from triton_rag.documents import tree
from triton_rag.documents.readers.pdf.right_to_left import is_right_to_left
from triton_rag.documents.tables.cells import (
    Row,
    filled,
    is_lone,
    is_prominent,
    names_fields,
    numeric_columns,
    plain,
    tidy,
)
from triton_rag.documents.tables.headers import interrupts
from triton_rag.documents.tables.writing import find_tables

_LEADER = re.compile(r"(?<=[^. ])[. ]{5,}+$")

# Its left and right edge.
Column = tuple[float, float]


@dataclass
class PageTable:
    """A table, or the part of one that is on one page."""

    columns: list[Column]
    rows: list[Row]
    bottom: float
    # True if it is unclear which header a value has. The first `header_rows` then go beside each row.
    unlabelled: bool = False
    header_rows: int = 0
    ruled: bool = False
    # The part on the page before, if this may be its continuation.
    earlier: "PageTable | None" = None
    # False if the earlier part has other columns, or left room for more rows. This may then be another table.
    surely_continues: bool = True
    # Filled in when the table is written, for the next part.
    headers: Sequence[Row] = ()


def table_block(table: PageTable) -> tree.Table:
    rows = [row for row in map(_tidy, _in_reading_order(table.rows)) if any(row)]
    if not rows:
        return tree.Table([])
    earlier, headed, continues = table.earlier, None, False
    if earlier and earlier.headers and _repeats_header(rows, earlier.headers):
        continues, table.header_rows = table.surely_continues, len(earlier.headers)
        table.unlabelled |= earlier.unlabelled
    elif earlier and not _has_own_header(rows, earlier):
        rows, headed = [*earlier.headers, *rows], bool(earlier.headers)
        continues, table.header_rows = table.surely_continues, len(earlier.headers)
        table.unlabelled |= earlier.unlabelled or not table.surely_continues
    elif None in rows[0] and len(filled(rows[0])) > 1 and not numeric_columns(rows[:1]):
        headed = True if numeric_columns(rows[2:]) else None
    if table.unlabelled:
        table.headers = rows[: table.header_rows]
        return tree.Table(rows, unlabelled=table.header_rows, continues=continues)
    if len(rows) == 2 and None in rows[0] and len(filled(rows[0])) > 1 and not numeric_columns(rows[1:]):
        # Both may be headers, of rows that follow on the next page.
        table.headers, headed = rows, False
    else:
        table.headers = list(find_tables(rows, headed))[-1].head.headers
    return tree.Table(rows, headed, continues=continues)


def _tidy(row: Row) -> Row:
    """Without the dots that lead the eye to the next cell."""
    return tidy(
        [type(cell)(_LEADER.sub("", cell)) if cell and cell.endswith(("..", ". .")) else cell for cell in row]
    )


def _in_reading_order(rows: list[Row]) -> list[Row]:
    """The first column of an Arabic or Hebrew table is on the right."""
    if not is_right_to_left(" ".join(map(plain, rows))):
        return rows
    width = max(map(len, rows))
    turned: list[Row] = []
    for row in rows:
        cells: list[list[str | None]] = []
        for cell in [*row, *[""] * (width - len(row))]:
            if cell is None and cells:
                cells[-1].append(None)
            else:
                cells.append([cell])
        turned.append([part for cell in reversed(cells) for part in cell])
    return turned


def _repeats_header(rows: list[Row], headers: Sequence[Row]) -> bool:
    names = next((row for row in headers if not is_lone(row)), headers[0])
    return any(plain(row) == plain(names) for row in rows[:3])


def _has_own_header(rows: list[Row], earlier: PageTable) -> bool:
    first = next((row for row in rows[:3] if not is_lone(row)), rows[0])
    if len(filled(first)) < 2:
        return False
    if interrupts(first, numeric_columns(rows[1:])) and len(rows) > 1:
        return True
    values = {cell for row in earlier.rows for cell in row if cell}
    is_new = values.isdisjoint(first) and not numeric_columns([first])
    return is_new and (is_prominent(first) or names_fields(first))

"""Hands a page's tables to the writer that all formats share, and carries headers across page breaks."""

from collections.abc import Sequence
from dataclasses import dataclass

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.readers.pdf.right_to_left import is_right_to_left
from triton_rag.documents.tables.cells import (
    Row,
    filled,
    is_prominent,
    names_fields,
    numeric_columns,
    plain,
    tidy,
)
from triton_rag.documents.tables.headers import Head, interrupts
from triton_rag.documents.tables.writing import Table, add_table, find_tables, possible_header, write_table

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
    # Such as `(in millions)`, from the text above it.
    scale: str = ""
    # Filled in when the table is written, for the next part.
    title: str = ""
    headers: Sequence[Row] = ()


def add_page_table(draft: DocumentDraft, table: PageTable) -> None:
    rows = [row for row in map(tidy, _in_reading_order(table.rows)) if any(row)]
    if not rows:
        return
    earlier, headed, caption = table.earlier, None, ""
    if earlier and earlier.headers and _repeats_header(rows, earlier.headers):
        caption, table.header_rows = earlier.title if table.surely_continues else "", len(earlier.headers)
        table.unlabelled |= earlier.unlabelled
    elif earlier and not _has_own_header(rows, earlier):
        rows, headed = [*earlier.headers, *rows], bool(earlier.headers)
        caption = earlier.title if table.surely_continues else ""
        table.unlabelled |= earlier.unlabelled or not table.surely_continues
        table.header_rows = len(earlier.headers)
    elif None in rows[0] and len(filled(rows[0])) > 1 and not numeric_columns(rows[:1]):
        headed = True if numeric_columns(rows[2:]) else None
    table.title = caption or draft.title_above()
    if table.scale and table.scale.strip("()") not in " ".join([table.title, *map(plain, rows[:3])]):
        table.title = caption = ", ".join(filter(None, [caption, table.scale]))
    if table.unlabelled:
        table.headers, body = rows[: table.header_rows], rows[table.header_rows :]
        with draft.block(table.title, with_title_above=not caption):
            draft.add(caption)
            write_table(draft, Table(Head([], table.headers, []), body))
        return
    if len(rows) == 2 and None in rows[0] and len(filled(rows[0])) > 1 and not numeric_columns(rows[1:]):
        # Both may be headers, of rows that follow on the next page.
        add_table(draft, rows, False, caption)
        table.headers = rows
        return
    add_table(draft, rows, headed, caption)
    *before, last = find_tables(rows, headed)
    table.headers = last.head.headers
    titles = [
        "" if before and last.title else table.title,
        last.title,
        "" if earlier else possible_header(last),
    ]
    table.title = ", ".join(filter(None, titles))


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
    return any(plain(row) == plain(headers[0]) for row in rows[:3])


def _has_own_header(rows: list[Row], earlier: PageTable) -> bool:
    first = rows[0]
    if len(filled(first)) < 2:
        return False
    if interrupts(first, numeric_columns(rows[1:])) and len(rows) > 1:
        return True
    values = {cell for row in earlier.rows for cell in row if cell}
    is_new = values.isdisjoint(first) and not numeric_columns([first])
    return is_new and (is_prominent(first) or names_fields(first))

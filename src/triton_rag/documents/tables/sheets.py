"""Finds the tables on a sheet, where they may stand above or beside each other."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile

from triton_rag.documents.builder import TextBuilder
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.passages.blocks import may_be_title
from triton_rag.documents.tables.cells import (
    Row,
    cell_at,
    filled,
    is_amount,
    is_box,
    is_lone,
    is_number,
    is_prominent,
    names_fields,
    numeric_columns,
    plain,
    span_end,
    tidy,
    without_margin,
)
from triton_rag.documents.tables.data import FoundTable
from triton_rag.documents.tables.headers import SAMPLE_ROWS, Head, count_title_rows, find_head, is_header
from triton_rag.documents.tables.writing import Table, find_tables, is_sum, possible_header, write_table

# Below the sheet's name, and below the headings of an e-mail that the sheet is attached to.
_TITLE_LEVEL = 8
_MAX_TITLE_ROWS = 5
_PERIOD = re.compile(
    r"(?:.*:|(?:\w+ )?(?:year|period|quarter|month|date)|as of) .*(?:19|20)\d\d.*", re.IGNORECASE
)
_NOTE = re.compile(r"(notes?|sources?)\b|\*", re.IGNORECASE)


def add_sheet(builder: TextBuilder, rows: Iterable[Row], hidden_rows: int, decimal_comma: bool) -> None:
    """Each table with a title is a section of its own, so that no passage holds it without the title."""
    gaps = [f"Left out: {hidden_rows:,} hidden row(s) of the sheet."] * bool(hidden_rows)
    last: FoundTable | None = None
    sheet = [tidy(row) for row in rows]
    # Some programs write a blank line after every row of a CSV file.
    if not any(map(any, sheet[1::2])):
        sheet = sheet[::2]
    current = ""
    for shared_title, table in _tables(_with_periods_as_titles(sheet), ""):
        if (title := ", ".join(filter(None, [shared_title, table.title]))) != current:
            builder.enter(current := title, _TITLE_LEVEL)
        if table.body or table.head.headers:
            with builder.block(possible_header(table)):
                found = replace(write_table(builder, table), gaps=list(gaps), decimal_comma=decimal_comma)
            if table.inherited and not found.labels and last:
                last.gaps.append(
                    f"Left out: {len(table.body):,} row(s) below it that may belong to the table."
                )
            elif found.labels or not table.head.headers:
                last = builder.keep_table(found)
        else:
            builder.add_heading(table.title, _TITLE_LEVEL)


def visible_cells(
    draft: DocumentDraft, name: str, rows: Sequence[Row], hidden_rows: Container[int], columns: Container[int]
) -> Sequence[Row]:
    """A sheet without its hidden rows and columns. A merged cell shows if any of its columns does."""
    if not (hidden_rows or columns) or draft.settings.include_hidden:
        return rows
    shown: list[Row] = []
    for y, row in enumerate(rows):
        cells: list[str | None] = []
        for x in (x for x, cell in enumerate(row) if cell is not None):
            width = sum(column not in columns for column in range(x, span_end(row, x)))
            cells += [row[x], *[None] * (width - 1)][:width]
            if row[x] and (y in hidden_rows or not width):
                draft.hides(f"{'rows' if y in hidden_rows else 'columns'} of sheet {name!r}")
        shown += [] if y in hidden_rows else [cells]
    return shown


def count_left_out(rows: Sequence[Row], shown: Sequence[Row], hidden_rows: Container[int]) -> int:
    return sum(y in hidden_rows and any(row) for y, row in enumerate(rows)) if shown is not rows else 0


def _with_periods_as_titles(sheet: Sequence[Row]) -> list[Row]:
    """Joins a pair of cells such as `Period | 2024` above a table into one, which can then be its title."""
    rows: list[Row] = []
    for _, group in groupby(sheet, any):
        band = list(group)
        top = list(takewhile(lambda row: len(filled(row)) <= 2, band[: _MAX_TITLE_ROWS + 1]))
        lines = [" ".join(filled(row).values()) for row in top]
        joinable = (
            is_lone(row) or ": " in line or _PERIOD.match(line) for row, line in zip(top, lines, strict=True)
        )
        if len(top) <= _MAX_TITLE_ROWS and any(map(_PERIOD.match, lines)) and all(joinable):
            for number, (row, line) in enumerate(zip(top, lines, strict=True)):
                first = min(filled(row))
                band[number] = row if is_lone(row) else [line if c == first else "" for c in range(len(row))]
        rows += band
    return rows


def _tables(rows: Sequence[Row], title: str) -> Iterator[tuple[str, Table]]:
    """Each table, with the title that it shares with others."""
    rows = without_margin(rows)
    bands = [list(band) for has_text, band in groupby(rows, any) if has_text]
    if len(bands) > 1 and _is_title(bands[0]) and any(is_lone(band[0]) for band in bands[1:2]):
        yield title, Table(Head(bands[0], [], []), [])
        title = ", ".join(filter(None, [title, *dict.fromkeys(map(plain, bands[0]))]))
        rows, bands = rows[rows.index(bands[1][0]) :], bands[1:]
    if parts := _side_by_side(rows):
        top = [row for band in bands for row in band][:1]
        for number, part in enumerate(parts):
            under_top = number and _is_title(top) and not any(part[rows.index(top[0])])
            yield from _tables(part, ", ".join(filter(None, [title, plain(top[0]) if under_top else ""])))
        return
    yield from _stacked_tables(bands, title)


def _stacked_tables(bands: Sequence[list[Row]], title: str) -> Iterator[tuple[str, Table]]:
    """`bands` are the runs of rows between blank ones. Each starts a table, or goes on with the one above."""
    table: list[Row] = []
    # Rows of one cell since the last table: a title of the next, or notes.
    lone: list[Row] = []
    for band in bands:
        if all(map(is_lone, band)) and not (table and is_sum(band[0])):
            if table and lone:  # Only the last such band can be the next table's title.
                table += [[], *lone]
                lone = []
            lone += band
            continue
        apart = len(bands) > 1 and bool(_side_by_side(band))
        goes_on = False if apart or not table else _goes_on(table, band)
        if goes_on:
            table += [[], *lone, *band]
        else:
            yield from ((title, found) for found in find_tables(table, None, usually_headed=True))
            if lone and (apart or not _is_title(lone)):
                yield title, _untitled(lone)
            titles = lone if _is_title(lone) else []
            if apart:
                yield from _tables(band, ", ".join(filter(None, [title, *map(plain, titles)])))
            elif goes_on is None:
                yield title, _in_doubt(table, titles, band)
            table = [] if apart or goes_on is None else [*titles, *band]
        lone = []
    if table:
        yield from ((title, found) for found in find_tables([*table, [], *lone], None, usually_headed=True))
    elif lone:
        yield title, _untitled(lone)


def _is_title(rows: Sequence[Row]) -> bool:
    lines = [plain(row) if is_lone(row) else "" for row in rows]
    return 0 < len(lines) <= _MAX_TITLE_ROWS and all(
        may_be_title(line) and not _NOTE.match(line) for line in lines
    )


def _untitled(rows: Sequence[Row]) -> Table:
    return Table(Head([], [], []), rows)


def _head_of(table: Sequence[Row]) -> tuple[Head, list[Row]]:
    """The head of the rows so far, and a sample of their data."""
    top = [row for row in table[: 2 * SAMPLE_ROWS] if any(row)]
    head = find_head(top, None, usually_headed=True)
    return head, [row for row in top[len(head.titles) + len(head.headers) :] if not is_lone(row)]


def _in_doubt(table: Sequence[Row], titles: Sequence[Row], band: Sequence[Row]) -> Table:
    """Rows that may be under the header before them, or under their own first row."""
    headers = _head_of(table)[0].headers
    if len(band) > 1 and is_header(band[0], band[1:]) is not False:
        return Table(Head(titles, [*headers, band[0]], []), band[1:], inherited=True)
    return Table(Head(titles, headers, []), band, inherited=True)


def _goes_on(table: Sequence[Row], band: Sequence[Row]) -> bool | None:
    """Whether the rows after a blank one belong to the table above. None if that cannot be told."""
    head, data = _head_of(table)
    rows = band[count_title_rows(band) if not is_sum(band[0]) else 0 :][:SAMPLE_ROWS]
    first = rows[0]
    columns = {column for row in rows for column in filled(row)}
    if not head.headers:
        return False
    known = {column for row in [*head.headers, *data] for column, cell in enumerate(row) if cell != ""}
    if not data:
        return columns <= known and not (is_prominent(first) and is_header(first, rows[1:]))
    numeric = numeric_columns(data)
    has_amount = any(map(is_amount, filled(first).values()))
    could_head = not has_amount and is_header(first, rows[1:]) is not False
    if could_head:
        names_numbers = any(not is_number(cell_at(first, c) or "0") or not first[0] for c in numeric)
        same_corner = plain(first).split(" | ")[0] == plain(head.headers[0]).split(" | ")[0]
        over_numbers = len(rows) > 1 and bool(numeric_columns(rows[1:]) & set(filled(first)) - numeric)
        if is_prominent(first) or same_corner or over_numbers or (len(rows) > 1 and names_numbers):
            return False
        if names_fields(first) and not any(map(names_fields, data)):
            return False
    if not columns <= known:
        return False
    if is_sum(first):
        return True
    own = [row for row in rows if not is_lone(row)]
    if max(len(filled(row)) for row in rows) < min(len(filled(row)) for row in data):
        return None if not could_head or len(rows) == 1 else False
    if numeric_columns(own) != numeric & columns:
        return None
    recurs = any(cell == cell_at(row, column) for column, cell in filled(first).items() for row in data)
    return True if not could_head or recurs or len(rows) == 1 or is_prominent(head.headers[-1]) else None


def _side_by_side(rows: Sequence[Row]) -> list[list[Row]]:
    """The tables that empty columns keep apart, or nothing if there is only one."""
    used = {column for row in rows for column, cell in enumerate(row) if cell}
    starts = [column for column in sorted(used) if column - 1 not in used]
    cuts = [0]
    for start, stop in zip(starts[1:], [*starts[2:], max(used, default=0) + 1], strict=False):
        left, right = ([row[a:b] for row in rows] for a, b in ((cuts[-1], start), (start, stop)))
        if _stand_apart(left, right):
            cuts.append(start)
    if len(cuts) == 1:
        return []
    return [[tidy(row[a:b]) for row in rows] for a, b in zip(cuts, [*cuts[1:], None], strict=True)]


def _stand_apart(left: Sequence[Row], right: Sequence[Row]) -> bool:
    """An empty column may only space out one table, whose rows then have their names on the far left."""
    ours, theirs = ([n for n, row in enumerate(part) if len(filled(row)) > 1] for part in (left, right))
    if len(ours) < 2 or len(theirs) < 2:
        return False
    names = [cell for number in theirs[1:SAMPLE_ROWS] if (cell := right[number][0])]
    if any(is_box(cell) for row in right for cell in row[:1] if cell):  # They answer what is on their left.
        return False
    if sum(len(name) > 1 and not is_number(name) for name in names) * 2 > len(names):
        return True
    same_corner = right[theirs[0]][0] == next(filter(None, left[ours[0]]))
    return same_corner or any(not any(left[number]) for number in theirs[2:-1]) or theirs[-1] > ours[-1] + 1

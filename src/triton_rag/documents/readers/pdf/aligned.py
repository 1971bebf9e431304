"""Reads the tables that have no rules between their columns, from how their cells line up.

A value gets a header only if the two overlap, or if nothing else can be meant. Otherwise the table is left
unlabelled.
"""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile

from triton_rag.documents.readers.pdf.bands import Band
from triton_rag.documents.readers.pdf.columns import (
    columns_under,
    find_columns,
    has_figures,
    is_figure,
    join_wrapped,
    pair_headers,
    place_row,
    rules_between,
)
from triton_rag.documents.readers.pdf.geometry import Rule
from triton_rag.documents.readers.pdf.headers import flatten, header_length, scales_table
from triton_rag.documents.readers.pdf.lines import by_baseline
from triton_rag.documents.readers.pdf.tables import Column, PageTable
from triton_rag.documents.tables.cells import Prominent, Row, is_amount, names_fields
from triton_rag.documents.tables.headers import rises

_WORD = re.compile(r"[^\W\d_]{2}|[A-Z]\d|(?:19|20)\d\d|^[#%]$")
_MAX_ROWS_ABOVE = 6


def find_table(bands: Sequence[Band], rules: Sequence[Rule]) -> tuple[int, PageTable] | None:
    """The table that these bands make, and how many bands stand above it."""
    # A record of two lines has two headers, which a typewritten report underlines one by one.
    if len(bands) > 5 and [_is_dashes(band) for band in bands[:5]] == [False, True, False, True, False]:
        records = _as_they_stand([band for band in bands if not _is_dashes(band)])
        return 0, PageTable([], records, bands[-1].bottom, unlabelled=True, header_rows=2)
    rows = [number for number, band in enumerate(bands) if len(band.cells) > 1]
    for start in dict.fromkeys([0, *rows[:_MAX_ROWS_ABOVE]] if rows else []):
        # A row below one as full is in mid-table, and no header.
        fullest_above = max((len(band.cells) for band in bands[:start] if not _is_form(band)), default=0)
        if len(bands[start].cells) > fullest_above and (table := _lined_up(bands[start:], rules)):
            return start, table
    rows = [number for number in rows if not _has_entries(bands[number])]
    texts = [cell.text for number in rows for cell in bands[number].cells]
    if len(rows) < 3 or len(texts) < 2.5 * len(rows) or sum(map(is_amount, texts)) * 3 < len(texts):
        return None
    # Rows of figures with no clear columns still read better with their cells kept apart.
    as_they_stand = _as_they_stand(bands)
    headers = len(list(takewhile(lambda band: not any(is_amount(c.text) for c in band.cells), bands[:2])))
    if 2 * max(map(len, as_they_stand[:headers]), default=0) <= max(map(len, as_they_stand)):
        headers = 0
    return 0, PageTable([], as_they_stand, bands[-1].bottom, unlabelled=True, header_rows=headers)


def lone_header(band: Band) -> PageTable | None:
    """A page's last line as a table with no rows yet, if it looks like a header."""
    texts = [cell.text for cell in band.cells]
    is_bold = all(isinstance(text, Prominent) for text in texts)
    if len(texts) < 3 - is_bold or _is_form(band) or not all(map(_WORD.search, texts)):
        return None
    return PageTable([(cell.left, cell.right) for cell in band.cells], [texts], band.bottom)


def _as_they_stand(bands: Sequence[Band]) -> list[Row]:
    return [[cell.text for cell in band.cells] for band in bands]


def _cells_touch(band: Band) -> bool:
    """Whether two names may have run together, as in `HotelMeals`."""
    return any(
        word.spaced is False
        and before.text[-1].islower()
        and word.text[0].isupper()
        and word.size == before.size
        for line in band.lines
        for before, word in pairwise(line.words)
        if len(word.text) > 1
    )


def _unjumbled(band: Band) -> list[Band]:
    """A name over two others would read as one cell, with their lines mixed."""
    is_jumbled = any(len(row) > 1 for cell in band.cells for row in by_baseline(cell.lines))
    return list(map(Band, by_baseline(band.lines))) if is_jumbled else [band]


def _is_dashes(band: Band) -> bool:
    return all(len(word.text) > 3 and not word.text.strip("-=") for line in band.lines for word in line.words)


def _has_entries(band: Band) -> bool:
    return any(word.entered for line in band.lines for word in line.words)


def _is_form(band: Band) -> bool:
    return _has_entries(band) or any(
        cell.text.endswith(":") or ": " in cell.text or "=" in cell.text for cell in band.cells
    )


def _lined_up(bands: Sequence[Band], rules: Sequence[Rule]) -> PageTable | None:
    """None if the bands do not line up, or are more likely a list, a form or an equation."""
    length = header_length(bands)
    head, rest = bands[:length], bands[length:]
    body = [band for band in rest if len(band.cells) > 1]
    cells = [cell for band in body for cell in band.cells]
    if not (head and body):
        return None
    columns = find_columns(body, [])
    scales = [band for band in head if scales_table(band, columns)]
    # A lone name in the first column, below the header's last row, opens a section.
    last = max((n for n, band in enumerate(head) if len(band.cells) > 1), default=0)
    sections = [
        band for band in head[last + 1 :] if band.cells[0].left < columns[0][1] and band not in scales
    ]
    head, rest = [band for band in head if band not in scales + sections], [*sections, *rest]
    if (
        not head
        or any(map(_has_entries, head))
        or (head[0].size > 1.2 * max(band.size for band in [*head[1:], *body]) and length > 1)
    ):
        return None
    is_data = any(is_amount(cell.text) for cell in head[0].cells) and len(head[0].cells) > 1
    flat = head[0] if is_data else flatten(head, columns, rules)
    header = flat or max(reversed(head), key=lambda band: len(band.cells))
    columns, misaligned = pair_headers(find_columns(body, header.cells), header, body)
    spanning = sum(len(columns_under(cell, columns)) > 1 for cell in cells)
    is_marked = _is_marked_header(header, rest, rules)
    is_list_of_figures = len(body) > 1 and (length > 1 or has_figures(header)) and all(map(has_figures, body))
    is_table = is_list_of_figures or _is_table(header, body, columns, is_marked)
    if len(columns) < 2 or spanning * 4 > len(cells) or not is_table:
        return None
    header_spans = any(len(columns_under(cell, columns)) > 1 for cell in header.cells)
    misaligned |= not flat or bool(spanning) or header_spans or _cells_touch(header)
    is_header = is_marked or _heads_numbers(header, body, columns) or len(header.cells) < len(columns)
    if length == 1:
        header, *rest = join_wrapped([header, *rest], columns, rules)
        head = [header]
    else:
        rest = join_wrapped(rest, columns, rules)
    names = place_row(header, columns) if len(header.cells) > 1 else _over_last(header, columns)
    placed = [*_as_they_stand(scales), names, *(place_row(band, columns) for band in rest)]
    # Empty cells show which column a value is in only if the columns are right.
    if misaligned or None in placed:
        head = [header] if flat else [row for band in head for row in _unjumbled(band)]
        table, header_rows, is_header = _as_they_stand([*scales, *head, *rest]), len(scales + head), False
    else:
        table, header_rows = [row for row in placed if row], len(scales) + 1
    if is_data:
        is_bare = all(cell.text.isdecimal() for cell in header.cells[1:])
        is_header, header_rows = (
            False,
            header_rows * (rises(table[0]) or (is_bare and _is_bold(header, rest))),
        )
    return PageTable(columns, table, bands[-1].bottom, unlabelled=not is_header, header_rows=header_rows)


def _over_last(header: Band, columns: list[Column]) -> Row | None:
    """A lone name is a header only if the table has one column of values."""
    return ["", header.cells[0].text] if len(columns) == 2 else None


def continue_table(bands: Sequence[Band], earlier: PageTable, rules: Sequence[Rule]) -> PageTable | None:
    """The bands in the columns of a table on the page before, if every cell falls in one of them."""
    cells = [cell for band in bands if len(band.cells) > 1 for cell in band.cells]
    has_header = not has_figures(bands[0]) and any(map(has_figures, bands))
    if (
        not cells
        or (has_header and header_length(bands) > 1)
        or any(len(columns_under(cell, earlier.columns)) != 1 for cell in cells)
    ):
        return None
    rows = [place_row(band, earlier.columns) for band in join_wrapped(bands, earlier.columns, rules)]
    return None if None in rows else PageTable(earlier.columns, list(filter(None, rows)), bands[-1].bottom)


def _is_marked_header(header: Band, below: Sequence[Band], rules: Sequence[Rule]) -> bool:
    """Whether a row is bold, has a rule below it, or is made of words such as "Status"."""
    texts = [cell.text for cell in header.cells]
    underlined = sum(rule.end - rule.start for rule in rules_between(header, below[0], rules))
    is_ruled = underlined > 0.6 * (header.cells[-1].right - header.cells[0].left)
    return _is_bold(header, below) or is_ruled or names_fields(texts)


def _is_bold(header: Band, below: Sequence[Band]) -> bool:
    is_bold = all(isinstance(cell.text, Prominent) for cell in header.cells)
    return is_bold and not all(line.bold for band in below for line in band.lines)


def _heads_numbers(header: Band, body: list[Band], columns: list[Column]) -> bool:
    """Whether words stand over a column of amounts."""
    for cell in header.cells:
        for column in (columns[number] for number in columns_under(cell, columns)):
            values = [other.text for band in body for other in band.cells if other.overlaps(*column)]
            if not is_amount(cell.text) and sum(map(is_figure, values)) * 2 > len(values):
                return True
    return False


def _is_table(header: Band, body: list[Band], columns: list[Column], is_marked: bool) -> bool:
    texts = [cell.text for cell in header.cells]
    cells = [cell.text for band in body for cell in band.cells]
    if _is_form(header) or sum(bool(_WORD.search(text)) for text in texts) * 2 < len(texts) + (not is_marked):
        return False
    if is_marked:
        return True
    is_terse = sum(len(text.split()) <= 4 for text in cells) * 2 > len(cells)
    is_dense = len(cells) * 3 > len(body) * len(columns)
    signs = [len(body) > 1, len(columns) > 2, _heads_numbers(header, body, columns)]
    return is_terse and is_dense and sum(signs) > 1

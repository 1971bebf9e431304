"""Finds the columns of a table that has no rules, and puts its cells in them."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from triton_rag.documents.readers.pdf.bands import Band, Stack
from triton_rag.documents.readers.pdf.geometry import Rule
from triton_rag.documents.readers.pdf.lines import Line
from triton_rag.documents.readers.pdf.tables import Column
from triton_rag.documents.tables.cells import Row, is_amount, is_number, is_unit

_WITH_UNIT = re.compile(r"[-+−$€£]?\d[\d.,]* ?[^\W\d]{1,3}")
_COUNTED = re.compile(r"[\d.,]+ [a-z]+")
_NO_VALUE = re.compile(r"[$€£]? ?[-–—]|n/?a", re.IGNORECASE)


def is_figure(text: str) -> bool:
    """An amount, with or without a unit such as that of 3.9B."""
    return is_amount(text) or bool(_WITH_UNIT.fullmatch(text))


def has_figures(band: Band) -> bool:
    """Whether a row has amounts, or dashes in their place, after its first cell."""
    return any(is_figure(cell.text) or _NO_VALUE.fullmatch(cell.text) for cell in band.cells[1:])


def find_columns(body: list[Band], headers: list[Stack]) -> list[Column]:
    """Narrow cells go first, so that a cell which spans columns does not make them one."""
    # The rows' names are one column, however they are indented.
    second = min(band.cells[1].left for band in body)
    names = [name for band in body if (name := band.cells[0]).right < second and has_figures(band)]
    columns = [(min(name.left for name in names), max(name.right for name in names))] if names else []
    cells = [cell for band in body for cell in band.cells]
    for cell in [*sorted(cells, key=lambda cell: cell.right - cell.left), *headers]:
        match columns_under(cell, columns):
            case []:
                columns = sorted([*columns, (cell.left, cell.right)])
            case [only]:
                columns[only] = min(cell.left, columns[only][0]), max(cell.right, columns[only][1])
    return columns


def columns_under(cell: Stack, columns: Sequence[Column]) -> list[int]:
    return [number for number, column in enumerate(columns) if cell.overlaps(*column)]


def pair_headers(columns: list[Column], header: Band, body: list[Band]) -> tuple[list[Column], bool]:
    """Joins each header to right-aligned numbers just right of it. Also says whether doubt is left."""
    values = [[cell for band in body for cell in band.cells if cell.overlaps(*column)] for column in columns]
    named = [any(cell.overlaps(*column) for cell in header.cells) for column in columns]
    paired: list[Column] = []
    nameless = valueless = joined = 0
    for number, column in enumerate(columns):
        cells = values[number]
        follows_its_header = number and named[number - 1] and not values[number - 1] and not named[number]
        if (
            follows_its_header
            and all(column[1] - c.right < c.lines[0].size / 2 for c in cells)
            and (any(is_number(cell.text) for cell in cells))
        ):
            paired[-1] = paired[-1][0], column[1]
            valueless, joined = valueless - 1, joined + 1
        else:
            paired.append(column)
            nameless += bool(number) and not named[number]
            valueless += not cells
    return paired, bool(nameless or (valueless and (joined or not named[0])))


def rules_between(above: Band, below: Band, rules: Sequence[Rule]) -> list[Rule]:
    high, low = (above.bottom - 0.2 * above.size,), (below.top + 0.2 * below.size,)
    left, right = above.cells[0].left, max(above.cells[-1].right, below.cells[-1].right)
    level = rules[bisect_left(rules, high) : bisect_left(rules, low)]
    return [rule for rule in level if rule.start < right and left < rule.end]


def rules_under(line: Line, rules: Sequence[Rule]) -> list[Rule]:
    """All those at the height of the first one below a line. None if it is only underlined."""
    high, low = (line.baseline,), (line.bottom + 0.7 * line.size,)
    level = rules[bisect_left(rules, high) : bisect_left(rules, low)]
    own = [rule for rule in level if rule.start < line.right and line.left < rule.end]
    wider = [rule for rule in own if rule.start < line.left - 2 or rule.end > line.right + 2]
    return [rule for rule in level if wider and abs(rule.at - wider[0].at) < 1]


def join_wrapped(bands: Sequence[Band], columns: list[Column], rules: Sequence[Rule]) -> list[Band]:
    """Adds each line that only continues wrapped cells to its row."""
    steps = [(a, b) for a, b in pairwise(bands) if len(b.cells) > 1 and b.cells[0].overlaps(*columns[0])]
    gaps = sorted(below.top - above.bottom for above, below in steps)
    row_gap = gaps[len(gaps) * 2 // 3] if gaps else 0
    all_ruled = len(steps) > 1 and all(rules_between(above, below, rules) for above, below in steps)
    rows = [bands[0]]
    for band, below in zip(bands[1:], [*bands[2:], None], strict=False):
        above = rows[-1]
        is_tight = band.top - above.bottom < min(row_gap - 0.15 * band.size, 0.5 * band.size)
        goes_on = len(band.cells) < len(above.cells) and all(cell.text[:1].islower() for cell in band.cells)
        # A row's name may wrap, with its values beside the last line.
        goes_on |= len(above.cells) == 1 and band.cells[0].text[:1].islower()
        fits = all(len(columns_under(cell, columns)) == 1 for cell in [*above.cells, *band.cells])
        stacks_values = any(
            is_number(cell.text) and other.overlaps(*columns[column])
            for cell in band.cells
            for column in columns_under(cell, columns)
            for other in above.cells
            if len(rows) > 1 or is_amount(cell.text)
        )
        # Wrapped text may stand beside a row's amounts, but those are all on one line.
        both_have_amounts = all(
            any(is_amount(c.text) or _COUNTED.fullmatch(c.text) for c in each.cells[1:])
            for each in (above, band)
        )
        is_apart = stacks_values or both_have_amounts or bool(rules_between(above, band, rules))
        opens_next = below and len(band.cells) == 1 < len(below.cells) and below.cells[0].text[:1].islower()
        is_section = len(above.cells) == 1 and (
            above.cells[0].text.endswith(":") or above.lines[0].bold > band.lines[0].bold
        )
        is_apart = is_apart or is_section or bool(opens_next and band.cells[0].text[:1].isupper())
        if fits and (is_tight or goes_on or all_ruled) and not is_apart:
            rows[-1] = Band([*above.lines, *band.lines])
        else:
            rows.append(band)
    return rows


def place_row(band: Band, columns: Sequence[Column]) -> Row | None:
    """None if two cells claim one column."""
    row: list[str | None] = [""] * len(columns)
    for cell in band.cells:
        under = columns_under(cell, columns)
        if len(band.cells) == 1 and under and under[0] and abs(cell.left - columns[under[0]][0]) < 2:
            under = under[:1]  # The rest of a wrapped cell.
        if len(band.cells) == 1 and (len(under) != 1 or is_unit(cell.text)):
            return [cell.text, *[None] * (len(columns) - 1)]
        if not under or any(row[number] != "" for number in under):
            return None
        row[under[0] : under[-1] + 1] = [cell.text, *[None] * (len(under) - 1)]
    return row

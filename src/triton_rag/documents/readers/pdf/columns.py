"""Finds the columns of a table that has no rules, and puts its cells in them."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from triton_rag.documents.readers.pdf.bands import Band, Stack
from triton_rag.documents.readers.pdf.geometry import Rule
from triton_rag.documents.readers.pdf.tables import Column
from triton_rag.documents.tables.cells import Row, is_amount, is_number, is_unit

_WITH_UNIT = re.compile(r"[-+−$€£]?\d[\d.,]* ?[^\W\d]{1,3}")


def is_figure(text: str) -> bool:
    """An amount, with or without a unit such as that of 3.9B."""
    return is_amount(text) or bool(_WITH_UNIT.fullmatch(text))


def find_columns(cells: list[Stack], headers: list[Stack]) -> list[Column]:
    """Narrow cells go first, so that a cell which spans columns does not make them one."""
    columns: list[Column] = []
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


def join_wrapped(bands: Sequence[Band], columns: list[Column], rules: Sequence[Rule]) -> list[Band]:
    """Adds each line that only continues wrapped cells to its row."""
    steps = [(a, b) for a, b in pairwise(bands) if len(b.cells) > 1 and b.cells[0].overlaps(*columns[0])]
    gaps = sorted(below.top - above.bottom for above, below in steps)
    row_gap = gaps[len(gaps) * 2 // 3] if gaps else 0
    all_ruled = len(steps) > 1 and all(rules_between(above, below, rules) for above, below in steps)
    rows = [bands[0]]
    for band in bands[1:]:
        above = rows[-1]
        is_tight = band.top - above.bottom < min(row_gap - 0.15 * band.size, 0.5 * band.size)
        goes_on = len(band.cells) < len(above.cells) and all(cell.text[:1].islower() for cell in band.cells)
        fits = all(len(columns_under(cell, columns)) == 1 for cell in [*above.cells, *band.cells])
        stacks_values = any(
            is_number(cell.text) and other.overlaps(*columns[column])
            for cell in band.cells
            for column in columns_under(cell, columns)
            for other in above.cells
            if len(rows) > 1 or is_amount(cell.text)
        )
        # Wrapped text may stand beside a row's amounts, but those are all on one line.
        both_have_amounts = all(any(is_amount(c.text) for c in each.cells[1:]) for each in (above, band))
        is_apart = stacks_values or both_have_amounts or rules_between(above, band, rules)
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
        if len(band.cells) == 1 and (len(under) != 1 or is_unit(cell.text)):
            return [cell.text, *[None] * (len(columns) - 1)]
        if not under or any(row[number] != "" for number in under):
            return None
        row[under[0] : under[-1] + 1] = [cell.text, *[None] * (len(under) - 1)]
    return row


def place_group_row(band: Band, columns: Sequence[Column], rules: Sequence[Rule]) -> Row | None:
    """A name covers the columns that the rule below it does, or those over which it is centred."""
    row: list[str | None] = [""] * len(columns)
    names = list(band.cells)
    if columns_under(names[0], columns) == [0]:
        row[0] = names.pop(0).text
    level = rules[bisect_left(rules, (band.bottom - 2,)) : bisect_left(rules, (band.bottom + band.size,))]
    middles = [(left + right) / 2 for left, right in columns]
    for cell in names:
        middle = (cell.left + cell.right) / 2
        own = [
            rule for rule in level if [c for c in band.cells if c.overlaps(rule.start, rule.end)] == [cell]
        ]
        if own:
            span = [number for number, x in enumerate(middles) if own[0].start < x < own[0].end]
        else:
            nearest = [min(names, key=lambda name: abs(name.left + name.right - 2 * x)) for x in middles]
            span = [number for number in range(1, len(columns)) if nearest[number] is cell]
            if span and abs(columns[span[0]][0] + columns[span[-1]][1] - 2 * middle) > 3 * band.size:
                return None
        if not span or any(row[number] != "" for number in span):
            return None
        row[span[0] : span[-1] + 1] = [cell.text, *[None] * (len(span) - 1)]
    return row

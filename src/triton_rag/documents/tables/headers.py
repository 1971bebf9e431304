"""Finds a table's title rows and header rows, and the label that they give each column."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from triton_rag.documents.tables.cells import (
    Prominent,
    Row,
    cell_at,
    filled,
    gives_scale,
    is_amount,
    is_box,
    is_date,
    is_lone,
    is_number,
    is_placeholder,
    is_prominent,
    is_sign,
    is_unit,
    names_fields,
    numeric_columns,
    plain,
    span_end,
)

# How many rows are looked at to tell what a column holds.
SAMPLE_ROWS = 30
_MAX_TITLE_ROWS = 10
_MAX_HEADER_ROWS = 5
_MAX_HEADER_CHARS = 200
_LINK_TARGET = re.compile(r" \((?:\w+://|mailto:|\.{0,2}/)\S*\)")
# The first line of a header that wraps into the next row, such as `Less than`.
_UNFINISHED = re.compile(r"\b(?:than|per|of|to|and|in|over|under|before|after)$", re.IGNORECASE)
_PRICE = re.compile(r"[$€£¥] ?[1-9]")
_DIGITS = re.compile(r"\d+")


class Head(NamedTuple):
    """The top of a table."""

    titles: Sequence[Row]
    headers: Sequence[Row]
    # By column. Empty if there is no header, or if it is not clear which columns a header stands over.
    labels: list[str]


def find_head(rows: Sequence[Row], headed: bool | None, *, usually_headed: bool = False) -> Head:
    """`rows` are a table's first ones that are not blank. `usually_headed` decides if nothing else does."""
    top = count_title_rows(rows)
    titles, rows = rows[:top], rows[top:]
    if headed is None and rows:
        verdict = is_header(rows[0], rows[1:])
        headed = usually_headed if verdict is None else verdict
    if not (headed and rows):
        return Head(titles, [], [])
    count = 1
    while count < min(_MAX_HEADER_ROWS, len(rows) - 1) and _extends_header(rows, count):
        count += 1
    headers, data = rows[:count], [row for row in rows[count:] if not is_lone(row)]
    labels = _labels(headers, rows[count:])
    fits = _fits(labels, headers[-1], data)
    if _is_form(headers, data) or (not fits and labels and all(map(is_lone, headers))):
        return Head(titles, [], [])
    return Head(titles, headers, labels if fits else [])


def count_title_rows(rows: Sequence[Row]) -> int:
    """Rows above the header fill at most half as many cells as the fullest do."""
    sample = [filled(row) for row in rows[:SAMPLE_ROWS]]
    widest = max((sum(not is_sign(cell) for cell in cells.values()) for cells in sample), default=0)
    stub = min(map(min, sample), default=0)
    for number, (row, below) in enumerate(pairwise([*rows[:_MAX_TITLE_ROWS], []])):
        cells = sample[number]
        if len(cells) * 2 > widest or (not row[0] and len(cells) == widest - 1 and _has_amount(below)):
            return number
        if len(cells) > 1:
            if None in row or _has_amount(below) or _heads_groups(row, below):
                return number
        elif min(cells) > stub and (None in row or (_UNFINISHED.search(plain(row)) and not is_lone(below))):
            return number
    return 0


def is_header(row: Row, below: Sequence[Row]) -> bool | None:
    """Whether the first row of a table is its header. None if that cannot be told."""
    cells = filled(row)
    texts = list(cells.values())
    data = [other for other in below[:SAMPLE_ROWS] if len(texts) == 1 or not is_lone(other)]
    if max(map(len, texts)) > _MAX_HEADER_CHARS:
        return False
    if is_prominent(row) and not (data and all(map(is_prominent, data))):
        return True
    # In a form, each row opens with its name. A header may have just its first cell in bold.
    is_apart = len(texts) > 2 and data and not any(_is_label(other[0] or "") for other in data)
    if len(texts) > 1 and row[0] and _is_label(texts[0]) and not _is_label(texts[1]) and not is_apart:
        return False
    if any(map(is_amount, texts)):
        return _is_scale(row, data)
    if ":" in texts or any(map(is_box, texts)):
        return False
    if any(_is_like_values(cell, _column(data, column)) for column, cell in cells.items()):
        return False
    if all(map(is_lone, [row, *below[:SAMPLE_ROWS]])):
        return names_fields(texts) or any(map(_has_amount, data)) or None
    if None in row or not row[0]:
        return True
    if len(texts) != 2 or any(len(filled(other)) > 2 for other in data):
        return _heads_many_columns(cells, data)
    return _heads_two_columns(texts[1], *(_column(data, column) for column in cells))


def rises(row: Row) -> bool:
    """Whether the cells after the first are whole numbers that go up, as sizes do."""
    steps = list(filled(row).values())[1:]
    if len(steps) < 2 or not all(step.isdecimal() and len(step) < 10 for step in steps):
        return False
    return all(int(a) < int(b) for a, b in pairwise(steps))


def interrupts(row: Row, numeric: set[int]) -> bool:
    """Whether a row among the data has a different name or year wherever the other rows have numbers."""
    over = [cell for column in numeric if (cell := cell_at(row, column))]
    if not over or any(map(is_amount, over)) or any(cell_at(row, column) == "" for column in numeric):
        return False
    if is_lone(row) or any(map(is_placeholder, over)) or any(map(_PRICE.search, over)) or _has_amount(row):
        return False
    return len(set(over)) == len(over)


def stands_out(row: Row, others: Sequence[Row]) -> tuple[bool, bool]:
    """Whether a row of words, unlike the others, is bold, and whether it has names such as `Status`."""
    if not all(map(any, others)) or _has_amount(row):
        return False, False
    is_bold = is_prominent(row) and not any(map(is_prominent, others))
    names = sum(names_fields([cell]) for cell in row if cell and cell.isalpha())
    is_named = names > 1 and names * 3 >= 2 * len(filled(row))
    return is_bold, is_named and not any(names_fields([cell]) for other in others for cell in other)


def _column(rows: Sequence[Row], column: int) -> list[str]:
    return [cell for row in rows if (cell := cell_at(row, column))]


def _has_amount(row: Row) -> bool:
    return any(cell and is_amount(cell) for cell in row)


def _is_label(cell: str) -> bool:
    return cell.endswith(":") or isinstance(cell, Prominent)


def _is_scale(row: Row, data: Sequence[Row]) -> bool:
    """Sizes or steps can head columns, but amounts are more often the first row of data."""
    corner, *steps = filled(row).values()
    if len(steps) < 2:
        return False
    if not row[0] and all(cell_at(other, 0) for other in data):
        return True
    return rises(row) and names_fields([corner]) and not names_fields(_column(data, min(filled(row))))


def _is_like_values(cell: str, values: list[str]) -> bool:
    """Whether a cell has the form of those below it, as `INV-001` has above `INV-002`."""
    if not values:
        return False
    if is_date(cell):
        return all(map(is_date, values))
    if "@" in cell:
        return "@" in values[0]
    return bool(_DIGITS.search(cell)) and _DIGITS.sub("0", cell) == _DIGITS.sub("0", values[0])


def _heads_many_columns(cells: dict[int, str], data: Sequence[Row]) -> bool | None:
    """A header has a word such as `Status`, or stands over values that are unlike it."""
    columns = [(cell, _column(data, column)) for column, cell in cells.items()]
    if len(columns) == 4 and _is_double_form(columns):
        return False
    if any(names_fields([cell]) or _is_unlike_values(cell, values) for cell, values in columns):
        return True
    return None


def _is_double_form(columns: list[tuple[str, list[str]]]) -> bool:
    """Whether names and values alternate, as in `Tenant | Acme | Rent | 900` above `Start | 1 May | …`."""
    keys = [key for cell, below in columns[::2] for key in (cell, *below)]
    if names_fields(cell for cell, _ in columns[1::2]) or any(map(_DIGITS.search, keys)):
        return False
    # Under a true header, values are of one kind.
    kinds = [{is_number(value) for value in below if not is_placeholder(value)} for _, below in columns[1::2]]
    return names_fields(keys) or all(len(each) > 1 for each in kinds)


def _is_unlike_values(cell: str, values: list[str]) -> bool:
    has_digits = bool(_DIGITS.search(cell))
    unlike = sum(
        bool(_DIGITS.search(value)) != has_digits or "@" in value or len(value) > 3 * len(cell)
        for value in values
    )
    return unlike * 2 > len(values)


def _heads_two_columns(second: str, keys: list[str], values: list[str]) -> bool | None:
    """Two columns may be a form, with each name beside its value and no header."""
    if names_fields([second]):
        return True
    with_digits = sum(bool(_DIGITS.search(value)) for value in values)
    if names_fields(keys) and with_digits < len(values):
        return False
    if values and with_digits >= 0.8 * len(values):
        return True
    if any(_DIGITS.search(key) for key in keys) and all(map(is_number, keys)):
        return True
    return False if any(map(is_number, values)) else None


def _is_form(headers: Sequence[Row], data: Sequence[Row]) -> bool:
    """A form's boxes are laid out in a grid too, but none of them names those below it."""
    texts = [cell for row in headers for cell in row if cell]
    if any("___" in cell for cell in texts):
        return True
    if not all(map(is_lone, headers)):
        return False
    values = [cell for row in data for cell in list(filled(row).values())[1:]]
    is_prompt = texts[-1].endswith(":") and not isinstance(texts[-1], Prominent)
    return is_prompt or (bool(values) and all(cell.endswith(":") for cell in values))


def _fits(labels: list[str], header: Row, data: Sequence[Row]) -> bool:
    """Whether the values stand under the labels, and not mostly beside or across them."""
    values = [
        (column, span_end(row, column), cell)
        for row in data
        for column, cell in list(filled(row).items())[1:]
    ]
    beside = sum(
        not any(labels[start : end if is_number(cell) else start + 1])
        for start, end, cell in values
        if not is_sign(cell)
    )
    across = sum(
        cell_at(header, start) is None and any(header[start:end])
        for start, end, cell in values
        if not is_number(cell)
    )
    # A heading among the names, as `Notes:` is, belongs to a block of its own.
    prompts = {cell.endswith(":") for cell in header if cell}
    has_amounts = any(map(_has_amount, data))
    return 2 * beside <= len(values) and across < 2 and (has_amounts or len(prompts) < 2)


def _heads_groups(row: Row, below: Row) -> bool:
    """Whether a sparse row names groups of the columns below it, though its cells are not merged."""
    first, *others = filled(row).values()
    is_form = first.endswith(":") or (len(others) == 1 and bool(row[0] and row[1]))
    return not (is_form or _has_amount(row) or _has_amount(below)) and len(filled(below)) > len(filled(row))


def _extends_header(rows: Sequence[Row], number: int) -> bool:
    """Whether a row gives narrower names or units to the header rows above it."""
    above, row, below = rows[number - 1], rows[number], rows[number + 1 :]
    cells = {column: cell for column, cell in filled(row).items() if cell != cell_at(above, column)}
    if all(cell == cell_at(below[0], column) for column, cell in cells.items()):
        return False  # Its cells are merged down into the data.
    stub = min(min(filled(other)) for other in rows)
    names = {column: cell for column, cell in cells.items() if column > stub}
    if not names or any(map(is_amount, cells.values())):
        return False
    if gives_scale(row) or (is_lone(above) and _UNFINISHED.search(plain(above))):
        return True
    if all(map(is_prominent, (above, row))) and not all(map(is_prominent, below)):
        return True
    data = [other for other in below if _has_amount(other)]
    numeric = numeric_columns(data)
    worded = {c for other in data for c, cell in filled(other).items() if not is_placeholder(cell)} - numeric
    over_numbers = bool(numeric) and not worded & set(names)
    units = [cell for cell in names.values() if cell != "-"]
    if units and all(map(is_unit, units)) and numeric & {*names, *(column + 1 for column in names)}:
        return over_numbers or stub not in cells or names_fields([cells[stub]])
    if all(map(is_placeholder, names.values())):
        return False
    if any(_is_like_values(cell, _column(below, column)) for column, cell in names.items()):
        return False
    # Under a merged cell, or beside one that was not saved as merged.
    divides = [c for c in names if cell_at(above, c) is None or cell_at(above, c + 1) is None]
    fills_gaps = any(cell_at(above, column) == "" for column in names)
    if len(divides) > 1 and len(divides) == len(cells):
        return True
    if len(divides) > 1 or fills_gaps:
        return over_numbers or (len(numeric & set(names)) > 1 and stub not in cells) or names_fields(row)
    if stub in cells:
        return over_numbers and is_unit(cells[stub])
    return over_numbers or len(numeric & set(names)) > 1


def _labels(headers: Sequence[Row], data: Sequence[Row]) -> list[str]:
    width = max(map(len, headers))
    lines = [_spelled_out(row, width) for row in headers if not gives_scale(row)] or [[""] * width]
    stub = min(min(filled(row)) for row in [*headers, *data])
    _share_with_signs(lines[-1], data)
    for upper, lower in reversed(list(pairwise(lines))):
        if not _fill_groups(upper, lower, stub):
            return []
    return [" ".join(dict.fromkeys(filter(None, column))) for column in zip(*lines, strict=True)]


def _spelled_out(row: Row, width: int) -> list[str]:
    line: list[str] = []
    for column in range(width):
        cell = "" if cell_at(row, column) == "-" else cell_at(row, column)
        line.append(line[-1] if cell is None else _LINK_TARGET.sub("", cell).rstrip(":")[:_MAX_HEADER_CHARS])
    return line


def _share_with_signs(line: list[str], data: Sequence[Row]) -> None:
    """A header that stands over a column of currency signs is that of the amounts beside them."""
    for column in range(len(line) - 1):
        signs = _column(data, column) if line[column] and not line[column + 1] else []
        if signs and all(map(is_sign, signs)):
            line[column + 1] = line[column]


def _fill_groups(upper: list[str], lower: list[str], stub: int) -> bool:
    """Spreads each name of `upper` over the gap after it, if `lower` repeats in step with those names.

    Returns False if a gap is left that a name beside it may or may not cover.
    """
    starts = [column for column, name in enumerate(upper) if name and column > stub]
    gaps = [column for column, name in enumerate(lower) if name and not upper[column] and column > stub]
    if not starts or not gaps:
        return True
    if len({upper[start] for start in starts}) < len(starts):  # Merged cells say where groups end.
        return True
    step = starts[1] - starts[0] if len(starts) > 1 else 0
    groups = {tuple(lower[start : start + step]) for start in starts}
    if step < 2 or len(groups) > 1 or any(b - a != step for a, b in pairwise(starts)):
        return False
    if lower[starts[0] - 1] == lower[starts[0] + step - 1] != "":  # The names may stand in mid-group.
        return False
    for start in starts:
        upper[start : start + step] = [upper[start]] * step
    return True

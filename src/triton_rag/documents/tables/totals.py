"""Finds the rows that only sum up others, and would be counted twice."""

import math
from collections.abc import Sequence

import numpy as np

from triton_rag.documents.tables.cells import is_only_total, names_total
from triton_rag.documents.tables.columns import TypedColumn

# A row's mark has a bit for each column that calls it a total, or this one.
UNNAMED = 62
_LEAST_SUMMED = 3


def mark_totals(columns: Sequence[TypedColumn]) -> list[int]:
    """A name such as `Total Recall` is not enough: the row must add up, or be laid out as a total."""
    count = len(columns[0].cells)
    numbers = [each.keys for each in columns if each.column.kind == "number"]
    values = np.array([[key if isinstance(key, float) else 0 for key in keys] for keys in numbers]).reshape(
        -1, count
    )
    # The columns that describe nearly every row. A total leaves some of them blank.
    full = [
        each.cells for each in columns if each.column.kind != "number" and each.cells.count("") * 2 < count
    ]
    marks, doubtful, proven = [0] * count, [], set()
    for place, (_, cells, _) in enumerate(columns[:UNNAMED]):
        labels = set(filter(names_total, set(cells)))
        rows = [row for row, cell in enumerate(cells) if cell in labels] if labels else []
        for before, row, after in zip([-1, *rows], rows, [*rows[1:], count], strict=False):
            is_bare = is_only_total(cells[row]) and (len(rows) > 1 or row in (0, count - 1) or len(full) < 2)
            is_sparse = (
                any(not other[row] and other.count("") <= len(rows) + 1 for other in full[:8])
                if not is_bare
                else False
            )
            parts = (values[:, before + 1 : row], values[:, row + 1 : after])
            if (
                (is_bare and (numbers or row == count - 1))
                or is_sparse
                or any(_adds_up(values[:, row], part, 2) for part in parts)
            ):
                marks[row] |= 1 << place
                proven.add(place)
            else:
                doubtful.append((row, place))
    # In a statement with some totals, the others sum up those.
    for row, place in doubtful:
        marks[row] |= (place in proven and len(full) < 2) << place
    for row in (0, count - 1):
        rest = values[:, [not mark and other != row for other, mark in enumerate(marks)]]
        is_nameless = bool(full) and not any(cells[row] for cells in full)
        if (
            not marks[row]
            and _adds_up(values[:, row], rest, 2 if is_nameless else _LEAST_SUMMED)
            and (is_nameless or abs(values[:, row]).max() >= 100)
        ):
            named = [
                place
                for place, each in enumerate(columns[:UNNAMED])
                if each.column.kind == "text" and each.cells.count(each.cells[row]) == 1
            ]
            marks[row] = 1 << min(named, default=UNNAMED)
    return marks


def _adds_up(row: np.ndarray, others: np.ndarray, least: int) -> bool:
    """Whether at least half of a row's numbers are the sums of the others', give or take their rounding."""
    pairs = [(own, parts) for own, parts in zip(row, others, strict=True) if own]
    right = sum(
        np.count_nonzero(parts) >= least and math.isclose(own, parts.sum(), rel_tol=1e-4)
        for own, parts in pairs
    )
    return right > 0 and right * 2 >= len(pairs)

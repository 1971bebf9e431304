"""Finds the rows that only sum up others, and would be counted twice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from triton_rag.documents.tables.cells import TOTAL, TOTAL_AT_END, names_total
from triton_rag.documents.tables.columns import TypedColumn

# A row's mark has a bit for each column that calls it a total, or this one.
UNNAMED = 61
# And this, if it may be a record after all.
UNSURE = 1 << 62
# How many rows back a total may reach, if not to the top.
_REACH = 200
_LEAST_TELLING = 10
_Numbers = NDArray[np.float64]


def mark_totals(columns: Sequence[TypedColumn]) -> list[int]:
    count = len(columns[0].cells)
    numbers = (each.keys for each in columns if each.column.kind == "number")
    values = np.array([[key if isinstance(key, float) else 0 for key in keys] for keys in numbers])
    values, marks = values.reshape(-1, count).T, np.zeros(count, np.int64)
    texts = [(each.cells, each.cells.count("")) for each in columns if each.column.kind != "number"]
    for place, column in enumerate(columns[:UNNAMED]):
        for rows, is_sure in _named_totals(column.cells, values, texts):
            marks[rows] |= 1 << place | (0 if is_sure else UNSURE)
    # A total at either end may have no name, or one such as `World`. Small numbers add up by chance.
    for row in (0, count - 1):
        rest = values[(marks == 0) & (np.arange(count) != row)]
        is_nameless = bool(texts) and not any(cells[row] for cells, _ in texts)
        is_telling = len(rest) > 1 if is_nameless else len(rest) > 2 and abs(values[row]).sum() >= 100
        if not marks[row] and is_telling and _is_among(values[row], rest.sum(0)):
            words = ((n, each.cells) for n, each in enumerate(columns) if each.column.kind == "text")
            place = min([UNNAMED, *(n for n, cells in words if cells.count(cells[row]) == 1)])
            is_sure = is_nameless or len(rest) * np.count_nonzero(values[row]) >= 10
            marks[row] = 1 << place | (0 if is_sure else UNSURE)
    return marks.tolist()


def _named_totals(
    cells: Sequence[str], values: _Numbers, texts: list[tuple[Sequence[str], int]]
) -> Iterator[tuple[list[int], bool]]:
    """`Total Recall` is a film and `Average` a rating, so the rows must add up, or be laid out as totals."""
    labels = set(filter(names_total, set(cells)))
    if not (named := [row for row, cell in enumerate(cells) if cell in labels] if labels else []):
        return
    others = values.copy()
    others[named] = 0
    sums, rest = others.cumsum(0), len(cells) - len(named)
    # The columns that only totals leave blank.
    full = [other for other, blanks in texts if blanks <= len(named) + 1]
    proofs: defaultdict[str, dict[int, bool]] = defaultdict(dict)
    for row, following in pairwise([*named, len(cells) - 1]):
        runs = [sums[row], sums[following] - sums[row], sums[row] - sums[max(0, row - _REACH) : row]]
        adds_up = bool(TOTAL.search(cells[row])) and _is_among(values[row], np.vstack(runs))
        proofs[cells[row]][row] = adds_up or not all(other[row] for other in full)
    for label, proven in proofs.items():
        rows, is_apart = list(proven), len(texts) < 2 or 0 in proven or len(cells) - 1 in proven
        # For an average, and for totals that stand apart from their parts.
        pooled = sums[-1] / (max(1, rest) if label.lower().startswith(("average", "mean")) else 1)
        adds_up = rest >= 2 * len(rows) and _is_among(values[rows].sum(0), pooled)
        if adds_up or sum(proven.values()) * 2 >= len(rows):
            yield rows, True
        elif TOTAL_AT_END.search(label) and (len(rows) > 1 or is_apart):
            yield rows, len(rows) == 1


def _is_among(row: _Numbers, sums: _Numbers) -> bool:
    """Whether one of the sums has at least half of a row's numbers, give or take their rounding."""
    right = (abs(sums - row) <= abs(row) * 1e-4) & (row != 0)
    # A quantity of 1 or 2 adds up by chance, so it counts only if all the rest does too.
    telling, count = (right & (abs(row) >= _LEAST_TELLING)).any(-1), np.count_nonzero(row)
    return bool(count and ((right.sum(-1) == count) | (telling & (right.sum(-1) * 2 >= count))).any())

"""Reads a header of several lines: names that wrap, and names that stand over groups of columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from triton_rag.documents.readers.pdf.bands import Band, Stack
from triton_rag.documents.readers.pdf.columns import columns_under, has_figures, rules_under
from triton_rag.documents.readers.pdf.geometry import Rule
from triton_rag.documents.readers.pdf.lines import Line, by_baseline, text_of
from triton_rag.documents.readers.pdf.tables import Column
from triton_rag.documents.tables.cells import Prominent, is_date

_MAX_HEADER_BANDS = 8


@dataclass(eq=False)
class _Name:
    """The lines of one name, top first, and how far the columns under it reach."""

    lines: list[Line]
    left: float
    right: float
    below: Sequence["_Name"] = ()


def header_length(bands: Sequence[Band]) -> int:
    """How many bands make the header, if the table has one."""
    first_data = next((n for n, band in enumerate(bands) if has_figures(band)), None)
    is_numeric = first_data is not None and first_data <= _MAX_HEADER_BANDS
    stub = min(band.cells[0].right for band in bands[first_data:] if len(band.cells) > 1 or band is bands[-1])
    length = most = 0
    for number, band in enumerate(bands[: first_data if is_numeric else 3]):
        names = [cell for cell in band.cells if cell.left > stub]
        if len(band.cells) == 1:
            values = bands[first_data or 0].cells[1:]
            if not (is_numeric and names and values and names[0].right > values[0].left):
                continue
        elif most and 0.6 * len(band.cells) < most:
            is_marked = len(names) == len(band.cells) or all(line.bold for line in band.lines)
            if not (is_numeric and (is_marked or len(band.cells) > most + 1)):
                break
        length, most = number + 1, max(most, len(band.cells))
    return min(max(length, 1), len(bands) - 1)


def flatten(head: Sequence[Band], columns: list[Column], rules: Sequence[Rule]) -> Band | None:
    """One row in which each column has its whole name, such as `2024 Q1`. None if that is in doubt."""
    parts = [part for band in head for line in band.lines for part in line.cells]
    if len(rows := by_baseline(parts)) < 2 or any(part.askew for part in parts):
        return Band(parts)
    cells = _name_columns(rows, columns, rules)
    if cells and len({cell.text for cell in cells}) < len(cells):
        # The names of the groups may stand below those of their columns.
        turned = _name_columns([rows[-1], *rows[:-1]], columns, rules)
        cells = turned if len({cell.text for cell in turned}) == len(cells) else cells
    header = Band(parts)
    header.cells = cells
    return header if cells else None


def _name_columns(rows: list[list[Line]], columns: list[Column], rules: Sequence[Rule]) -> list[Stack]:
    names: list[_Name] = []
    for row in reversed(rows):
        new = [name for line in row if (name := _new_name(line, names, columns))]
        upper = [line for line in row if all(line is not name.lines[0] for name in new)]
        free = [name for name in names if name.left > columns[0][1]]
        ruled = {line: rules_under(line, rules) for line in upper}
        repeated = _repeated_groups(
            [line for line in upper if line.left > columns[0][1]], free, any(ruled.values())
        )
        groups = [repeated.get(line) or _names_under(line, row, names, free, ruled[line]) for line in upper]
        taken = [name for group in groups for name in group]
        if not all(groups) or len(set(taken)) < len(taken):
            return []
        new += map(_joined, upper, groups)
        names = sorted([*new, *(name for name in names if name not in taken)], key=lambda name: name.left)
    return [cell for name in names for cell in _cells(name, "")]


def scales_table(band: Band, columns: list[Column]) -> bool:
    """Whether a line such as `(in millions)` holds for all columns, and not only the one that it is in."""
    under = columns_under(band.cells[0], columns)
    return band.is_scale and (len(under) != 1 or not under[0] or abs(2 * under[0] - len(columns)) < 2)


def _new_name(line: Line, names: list[_Name], columns: list[Column]) -> _Name | None:
    """The lowest line over a column starts that column's name."""
    own = [(left, right) for left, right in columns if left < line.right and line.left < right]
    left, right = min([line.left, *(c[0] for c in own)]), max([line.right, *(c[1] for c in own)])
    is_between = not own and len([name for name in names if name.lines[0].top > line.baseline]) > 1
    if (is_between and names[0].left < left) or any(n.left < right and left < n.right for n in names):
        return None
    return _Name([line], left, right)


def _repeated_groups(upper: list[Line], free: list[_Name], ruled: bool) -> dict[Line, list[_Name]]:
    """Two names over `Q1 Q2 Q1 Q2` take two columns each, however they are aligned."""
    if len(upper) < 2 or len(free) % len(upper) or (size := len(free) // len(upper)) < 2:
        return {}
    groups = [free[start : start + size] for start in range(0, len(free), size)]
    repeat = len({tuple(text_of(name.lines) for name in group) for group in groups}) == 1
    differ = ruled or len({line.text for line in upper}) == len(upper)
    middles = [(line.left + line.right) / 2 for line in upper]
    apart = all(
        a < g[-1].right and g[-1].right < b for (a, b), g in zip(pairwise(middles), groups, strict=False)
    )
    return dict(zip(upper, groups, strict=True)) if repeat and differ and apart else {}


def _names_under(
    line: Line, row: list[Line], names: list[_Name], free: list[_Name], rules: list[Rule]
) -> list[_Name]:
    """Those that the line wraps into, is underlined across, or is centred over. None if that is unclear."""
    touched = [name for name in names if name.left < line.right and line.left < name.right]
    middle = (line.left + line.right) / 2
    others = [other for other in row if other is not line]
    if line.text.endswith(","):  # `June 30,` goes with each of the years side by side below it.
        for is_year, run in groupby(free, lambda name: is_date(text_of(name.lines))):
            years = list(run)
            is_shared = any(years[0].left < other.right and other.left < years[-1].right for other in others)
            if is_year and not is_shared and set(years) & set(touched):
                return years
    if len(touched) == 1 and (not rules or touched[0] not in free):
        return touched
    free = [n for n in free if n in touched or not any(n.left < o.right and o.left < n.right for o in others)]
    for rule in rules:
        if [other for other in row if rule.start < other.right and other.left < rule.end] == [line]:
            under = [name for name in free if rule.start < (name.left + name.right) / 2 < rule.end]
            if len(under) > 1 and rule.start > names[0].left - 2 * line.size * (names[0] in free):
                return under
    if rules:
        free = [name for name in free if any(r.start < name.right and name.left < r.end for r in rules)]
    spans = [
        span
        for first in range(len(free))
        for stop in range(first + 1, len(free) + 1)
        if abs((span := free[first:stop])[0].left + span[-1].right - 2 * middle) < 3 * line.size
        and all(name in span for name in touched)
        and not any(span[0].left < other.left < span[-1].right for other in others)
    ]
    if others and len(spans) > 1 and not rules:  # Between neighbours, each column goes to the nearest name.
        nearest = [
            n for n in free if min(row, key=lambda o: abs(o.left + o.right - n.left - n.right)) is line
        ]
        spans = [span for span in spans if span == nearest]
    if len(spans) == 1 or (spans and rules):
        return max(spans, key=len)
    return touched if len(touched) == 1 and not spans else []


def _joined(line: Line, group: list[_Name]) -> _Name:
    left, right = group[0].left, group[-1].right
    if len(group) == 1:
        return _Name([line, *group[0].lines], left, right, group[0].below)
    return _Name([line], left, right, group)


def _cells(name: _Name, above: str) -> list[Stack]:
    cell = Stack(name.lines)
    text = f"{above} {cell.text}".strip()
    if name.below:
        return [each for lower in name.below for each in _cells(lower, text)]
    cell.text = Prominent(text) if above else cell.text
    return [cell]

"""Groups lines into bands, each of which may be one row of a table that has no rules."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

from triton_rag.documents.readers.pdf.lines import Line, by_baseline, cell_text
from triton_rag.documents.tables.cells import gives_scale, is_number

# A cell is seldom taller than this many lines. A column of prose is.
_MAX_WRAPPED_LINES = 8
_MAX_VALUE_CHARS = 25
# Bounds the work on a map or a chart with thousands of labels.
_MAX_BAND_LINES = 500


class Stack:
    """Lines of text above one another."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self.lines = sorted(lines, key=lambda line: (round(line.baseline / 3), line.left))
        self.left, self.right = min(line.left for line in lines), max(line.right for line in lines)

    @cached_property
    def text(self) -> str:
        return cell_text(self.lines)

    def overlaps(self, left: float, right: float) -> bool:
        return self.left < right and left < self.right


class Band:
    """Lines that follow each other in the file and stand side by side on the page."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self.lines = lines
        self.top, self.bottom = min(line.top for line in lines), max(line.bottom for line in lines)
        self.size = lines[0].size

    @cached_property
    def cells(self) -> list[Stack]:
        """From left to right."""
        stacks: list[list[Line]] = []
        reach = 0.0
        for part in sorted((part for line in self.lines for part in line.cells), key=lambda part: part.left):
            if stacks and part.left < reach + 0.3 * part.size * (not part.words[0].fenced):
                stacks[-1].append(part)
                reach = max(reach, part.right)
            else:
                stacks.append([part])
                reach = part.right
        return [Stack(stack) for stack in stacks]

    @property
    def is_scale(self) -> bool:
        return (
            len(self.cells) == 1
            and self.cells[0].lines[0].words[0].text[0] in "(["
            and gives_scale([self.cells[0].text])
        )


def bands_of(lines: Iterable[Line]) -> list[Band]:
    """Most programs draw a table cell by cell, so after a wrapped cell the text goes back up."""
    bands: list[Band] = []
    for line in lines:
        first = len(bands)
        while first and not line.askew and bands[first - 1].bottom > line.top + 0.25 * line.size:
            first -= 1
            if bands[first].top < line.top + 0.25 * line.size:
                break
        beside = [other for band in bands[first:] for other in band.lines]
        if 0 < len(beside) < _MAX_BAND_LINES and _is_one_row(beside, line):
            bands[first:] = [Band([*beside, line])]
        else:
            bands.append(Band([line]))
    # Where nothing stands side by side, the page reads from top to bottom, in whatever order it is drawn.
    top_down = sorted(bands, key=lambda band: band.top)
    is_one_column = all(b.top > a.bottom - 0.25 * b.size for a, b in pairwise(top_down))
    return [part for band in (top_down if is_one_column else bands) for part in _split(band)]


def _is_one_row(beside: list[Line], line: Line) -> bool:
    top, bottom = min(other.top for other in beside), max(other.bottom for other in beside)
    # A tall cell that is centred in its row starts above the cells before it.
    starts_above = top - line.top < 3 * line.size and all(other.right < line.left for other in beside)
    if (line.bottom < top and not starts_above) or any(other.askew for other in beside):
        return False
    return bottom - top < _MAX_WRAPPED_LINES * 1.3 * line.size or all(map(_is_short, [line, *beside]))


def _is_short(line: Line) -> bool:
    return line.right - line.left < 0.5 * _MAX_VALUE_CHARS * line.size or len(line.cells) > 1


def _split(band: Band) -> list[Band]:
    """Splits a band that is a whole table, drawn column by column, or a section's name beside the scale."""
    if len(band.cells) == 2 and (scale := Band(band.cells[1].lines)).is_scale:
        return [scale, Band(band.cells[0].lines)]
    tall = [cell for cell in band.cells if len(cell.lines) > 1] if len(band.lines) > 2 else []
    if len(tall) < 2 or not any(sum(is_number(line.text) for line in cell.lines) > 1 for cell in tall):
        return [band]
    return list(map(Band, by_baseline(band.lines)))

"""Finds the tables whose cells are drawn with rules."""

import re
from bisect import bisect, bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from triton_rag.documents.readers.pdf.drawings import TOLERANCE
from triton_rag.documents.readers.pdf.geometry import Box, PlacedWord, Rule, Rules
from triton_rag.documents.readers.pdf.lines import Line, cell_text, lines_of
from triton_rag.documents.tables.cells import Row, is_amount

# The labels of a diagram are mostly single letters.
_CONTENT = re.compile(r"[^\W\d_]{3}|\d\d|[\u3040-\ud7a3]")
_MAX_CELLS = 20_000
# With more text in one cell, the rules frame the parts of a page.
_MAX_CELL_CHARS = 1500

# The lines of each cell, by its first column and the one after its last.
_GridRow = dict[tuple[int, int], list[Line]]


class Grid(NamedTuple):
    box: Box
    # The left and right edge of each column.
    columns: list[tuple[float, float]]
    rows: list[Row]
    # Of most of its text.
    size: float
    # True if its cells hold labels and their entries, and no header.
    is_form: bool


def take_grids(words: list[PlacedWord], rules: Rules) -> tuple[list[Grid], list[PlacedWord]]:
    """The page's ruled tables, and the words outside them."""
    grids = []
    for frame in _frames(rules):
        frame.horizontal.extend(_shade_edges(frame, rules))
        # Rules that start in mid-row leave room above them for a name that spans their columns.
        starts = Counter(round(rule.start) for rule in frame.vertical)
        tiers = [
            Rule(y, 0, 0)
            for y, count in starts.items()
            if count > 1 and all(abs(y - rule.at) > 2 * TOLERANCE for rule in frame.horizontal)
        ]
        xs, ys = _edges(frame.vertical, frame.horizontal), _edges(frame.horizontal + tiers, frame.vertical)
        if len(xs) < 3 or len(ys) < 2 or len(xs) * len(ys) > _MAX_CELLS:
            continue
        box = Box(xs[0], ys[0], xs[-1], ys[-1])
        inside = [word for word in words if box.holds(*word.centre)]
        if (
            inside
            and (rows := _Cells(frame, xs, ys, inside).rows())
            and not _heads_open_rows(rows, box, words)
        ):
            entries = [word.centre[1] for word in inside if word.entered]
            is_form = bool(entries) and (min(entries) < ys[1] or not all(rows[0][1:]))
            grids.append(Grid(box, list(pairwise(xs)), rows, median(word.size for word in inside), is_form))
            words = [word for word in words if not box.holds(*word.centre)]
    return grids, words


def _heads_open_rows(rows: list[Row], box: Box, words: list[PlacedWord]) -> bool:
    """Whether only a table's header is boxed, and its figures follow without rules."""
    if len(rows) > 3 or any(cell and is_amount(cell) for row in rows for cell in row):
        return False
    below = [
        word
        for word in words
        if box.left < word.left < box.right and 0 < word.baseline - box.bottom < 3.5 * word.size
    ]
    return any(sum(is_amount(cell.text) for cell in line.cells[1:]) for line in lines_of(below))


def _frames(rules: Rules) -> Iterator[Rules]:
    """The groups of rules that touch each other."""
    groups: list[tuple[set[Rule], list[Rule]]] = []
    for upright in rules.vertical:
        span = (upright.start - TOLERANCE,), (upright.end + TOLERANCE,)
        level = rules.horizontal[
            bisect_left(rules.horizontal, span[0]) : bisect_left(rules.horizontal, span[1])
        ]
        crossing = {rule for rule in level if rule.start - TOLERANCE <= upright.at <= rule.end + TOLERANCE}
        if not crossing:
            continue
        touching = [group for group in groups if not crossing.isdisjoint(group[0])]
        groups = [group for group in groups if crossing.isdisjoint(group[0])]
        uprights = [rule for _, others in touching for rule in others]
        groups.append((crossing.union(*(level for level, _ in touching)), [*uprights, upright]))
    for horizontal, vertical in groups:
        yield Rules(sorted(horizontal), sorted(vertical))


def _shade_edges(frame: Rules, rules: Rules) -> list[Rule]:
    """Those that cross the whole frame."""
    left, right = min(rule.start for rule in frame.horizontal), max(rule.end for rule in frame.horizontal)
    top, bottom = min(rule.start for rule in frame.vertical), max(rule.end for rule in frame.vertical)
    return [
        edge
        for edge in rules.shade_edges
        if top < edge.at < bottom and max(abs(edge.start - left), abs(edge.end - right)) < TOLERANCE
    ]


def _edges(along: list[Rule], across: list[Rule]) -> list[float]:
    """Where the rules lie. The ends of those across them stand in for a border that is not drawn."""
    ends = min(rule.start for rule in across), max(rule.end for rule in across)
    edges: list[float] = []
    for position in sorted([*(rule.at for rule in along), *ends]):
        if not edges or position - edges[-1] > 2 * TOLERANCE:
            edges.append(position)
    return edges


class _Cells:
    """The words of one frame, by row and column."""

    def __init__(self, frame: Rules, xs: list[float], ys: list[float], words: list[PlacedWord]) -> None:
        self._xs, self._ys = xs, ys
        self._left_borders = _borders(frame.vertical, xs, ys)
        self._top_borders = _borders(frame.horizontal, ys, xs)
        self._words: defaultdict[int, list[PlacedWord]] = defaultdict(list)
        for word in words:
            self._words[_index(ys, word.centre[1])].append(word)

    def rows(self) -> list[Row]:
        """Nothing if the rules do not explain the text, as in a chart or with columns that have no rule."""
        table = [self._row(number) for number in range(len(self._ys) - 1)]
        texts = [lines for row in table for lines in row.values() if lines]
        full_rows = sum(sum(map(bool, row.values())) > 1 for row in table)
        longest = max(sum(len(word.text) for line in lines for word in line.words) for lines in texts)
        if not full_rows or _hides_columns(table) or longest > _MAX_CELL_CHARS:
            return []
        if not any(_CONTENT.search(line.text) for lines in texts for line in lines) or self._cuts_words():
            return []
        self._merge_downwards(table)
        return [
            self._as_text(part)
            for row in table
            for part in _unstacked(row, len(table) == 1 or (len(table) <= 3 and row is not table[0]))
        ]

    def _cuts_words(self) -> bool:
        """Whether more than the odd word has a rule through it."""
        cut = total = 0
        for number, words in self._words.items():
            for word in words:
                first, last = _index(self._xs, word.left + 2), _index(self._xs, word.right - 2)
                cut += any((column, number) in self._left_borders for column in range(first + 1, last + 1))
            total += len(words)
        return cut * 8 > total

    def _row(self, number: int) -> _GridRow:
        count, words = len(self._xs) - 1, self._words[number]
        starts = [0, *(column for column in range(1, count) if (column, number) in self._left_borders), count]
        row: _GridRow = {}
        for (first, stop), inside in zip(pairwise(starts), self._split(words, starts), strict=True):
            lines = _top_down(inside)
            parts = [cell for line in lines for cell in line.cells] if stop - first > 1 else []
            fits = all(_index(self._xs, part.left + 1) == _index(self._xs, part.right - 1) for part in parts)
            if len(parts) > len(lines) and fits:  # Separate cells, though no rule is drawn between them.
                columns = list(range(first, stop + 1))
                row |= zip(pairwise(columns), map(_top_down, self._split(inside, columns)), strict=True)
            else:
                row[first, stop] = lines
        return row

    def _split(self, words: list[PlacedWord], starts: list[int]) -> list[list[PlacedWord]]:
        cells: list[list[PlacedWord]] = [[] for _ in starts[1:]]
        edges = [self._xs[start] for start in starts]
        for word in words:
            cells[_index(edges, word.centre[0])].append(word)
        return cells

    def _merge_downwards(self, table: list[_GridRow]) -> None:
        """Repeats a cell in each row that it covers."""
        for span in {span for row in table for span in row}:
            stacks: list[list[int]] = []
            for number, row in enumerate(table):
                if span not in row:
                    continue
                if stacks and stacks[-1][-1] == number - 1 and (number, span[0]) not in self._top_borders:
                    stacks[-1].append(number)
                else:
                    stacks.append([number])
            for stack in stacks:
                lines = [line for number in stack for line in table[number][span]]
                in_header = stack == [0, 1] and any(
                    (1, column) in self._top_borders for column, _ in table[1]
                )
                is_one_text = in_header or all(
                    b.baseline - a.baseline < 1.4 * a.size for a, b in pairwise(lines)
                )
                if is_one_text and sum(is_amount(line.text) for line in lines) < 2:
                    for number in stack:
                        table[number][span] = lines

    def _as_text(self, row: _GridRow) -> Row:
        cells: list[str | None] = []
        for (first, stop), lines in row.items():
            cells += [cell_text(lines) if lines else "", *[None] * (stop - first - 1)]
        return cells


def _hides_columns(table: list[_GridRow]) -> bool:
    """Whether cells hold several figures side by side: many do, or those below several names."""
    cells = [(span, lines) for row in table for span, lines in row.items() if lines]
    crowded = [
        span
        for span, lines in cells
        if any(len(line.cells) > 1 and is_amount(line.cells[-1].text) for line in lines)
    ]
    header = next((row for row in table if sum(map(bool, row.values())) > 1), {})
    fused = {span[0] for span, lines in header.items() if any(len(line.cells) > 1 for line in lines)}
    return len(crowded) * 5 > len(cells) or any(span[0] in fused for span in crowded)


def _index(edges: list[float], position: float) -> int:
    return bisect(edges, position, 1, len(edges) - 1) - 1


def _borders(rules: Iterable[Rule], along: list[float], across: list[float]) -> set[tuple[int, int]]:
    """Pairs of an edge in `along` and a stretch in `across` where a rule is drawn."""
    middles = [(a + b) / 2 for a, b in pairwise(across)]
    return {
        (bisect(along, rule.at) - 1, stretch)
        for rule in rules
        for stretch in range(bisect(middles, rule.start), bisect(middles, rule.end))
    }


def _top_down(words: list[PlacedWord]) -> list[Line]:
    lines = lines_of(words)
    return lines if any(line.askew for line in lines) else sorted(lines, key=lambda line: line.baseline)


def _unstacked(row: _GridRow, may_be_body: bool) -> list[_GridRow]:
    """Splits a ruled row that holds several rows of the table, with no rules between them."""
    tall = [lines for lines in row.values() if len(lines) > 1]
    stacked_numbers = any(all(is_amount(line.text) for line in lines) for lines in tall)
    is_whole_body = may_be_body and len(tall) > 1 and all(len(t) == len(tall[0]) > 2 for t in tall)
    if len(tall) < 2 or not (stacked_numbers or is_whole_body):
        return [row]
    baselines = [line.baseline for line in max(tall, key=len)]
    rows: list[_GridRow] = [{span: [] for span in row} for _ in baselines]
    for span, lines in row.items():
        for line in lines:
            distances = [abs(line.baseline - baseline) for baseline in baselines]
            # A lone line between two rows is centred beside all of them.
            is_shared = len(lines) == 1 and min(distances) > 0.3 * line.size
            for part in rows if is_shared else [rows[distances.index(min(distances))]]:
                part[span].append(line)
    return rows

"""Tells running headers, footers, page numbers and watermarks from a page's body."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_high

from triton_rag.documents.readers.pdf.geometry import Box, Rules
from triton_rag.documents.readers.pdf.grids import Grid
from triton_rag.documents.readers.pdf.lines import Line, by_baseline

# As parts of the page's height and width.
_MARGIN = 0.14
_SIDE_MARGIN = 0.08
_MAX_ROWS = 4
_PAGE_WORD = r"(?:page|pg\.?|p\.|seite|página|pagina|strona|sida|side|стр\.?|страница|صفحة|עמוד|第)"
_PAGE_NUMBER = re.compile(
    rf"[-–—\[( ]*({_PAGE_WORD} ?)?(?:\d{{1,4}}|(?=[ivx])x{{0,3}}(?:ix|iv|v?i{{0,3}}))"
    r"(?: ?(?:/|of|von|sur|de|di|van|av|из) ?\d{1,4})?[-–—\]) 页]*",
    re.IGNORECASE,
)
# A number that is set apart in its line, unlike that of "Question 3".
_NUMBER_APART = re.compile(
    rf"(?:^|[|•·–—-] ?|{_PAGE_WORD} ?)(\d{{1,4}})(?=$| ?[|•·–—/-]| of )", re.IGNORECASE
)
_NUMBER = re.compile(r"(?<!\d)\d{1,6}(?!\d)")


@dataclass
class PrintedPage:
    """A page as it is printed, before its margins are cleared."""

    number: int
    box: Box
    # Without those in `grids`.
    lines: list[Line]
    grids: list[Grid]
    rules: Rules
    hides_text: bool = False
    # Why some of its text is missing.
    problem: str = ""
    is_filled_in: bool = False

    @cached_property
    def rows(self) -> list[list[Line]]:
        return by_baseline(line for line in self.lines if not line.askew)

    @cached_property
    def usual_size(self) -> float:
        in_grids = [grid.size for grid in self.grids for _ in grid.rows]
        return median_high([row[0].size for row in self.rows] + in_grids)

    @cached_property
    def outer_lines(self) -> list[Line]:
        return [line for row in self.rows[:_MAX_ROWS] + self.rows[-_MAX_ROWS:] for line in row]


def split_margins(
    page: PrintedPage, neighbours: Sequence[PrintedPage]
) -> tuple[list[Line], list[Line], list[Line]]:
    """The running header, the body and the running footer, without page numbers and stamps.

    A line is running text if a page nearby repeats it in the same place.
    """
    top = list(_running(page, page.rows, neighbours))
    bottom = [line for line in _running(page, page.rows[::-1], neighbours) if line not in top][::-1]
    dropped = {*top, *bottom}
    if len(dropped) == len(page.lines) and not page.grids:
        dropped, top, bottom = {line for line in dropped if _PAGE_NUMBER.fullmatch(line.text)}, [], []
    body = [line for line in page.lines if line not in dropped and not _is_stamp(line, page, neighbours)]
    top, bottom = (
        [line for line in lines if not _PAGE_NUMBER.fullmatch(line.text)] for lines in (top, bottom)
    )
    return top, body, bottom


def first_copies(texts: list[str], page: int, seen: set[tuple[str, int, str]]) -> Iterator[str]:
    """The running lines that no earlier page had, as they are or with its own page number."""
    for text in texts:
        forms = {(text, 0, "")}
        forms |= {(text[: m.start()], int(m[0]) - page, text[m.end() :]) for m in _NUMBER.finditer(text)}
        if seen.isdisjoint(forms):
            yield text
        seen |= forms


def _running(page: PrintedPage, rows: list[list[Line]], neighbours: Sequence[PrintedPage]) -> Iterator[Line]:
    """`rows` go inwards from the top or from the bottom."""
    pending: list[Line] = []
    for number, row in enumerate(rows[:_MAX_ROWS], 1):
        inner = rows[number : number + _MAX_ROWS]
        gap = _distance(row, inner[0]) if inner else math.inf
        found = [line for line in row if _is_running(line, page, neighbours, gap)]
        if not found or any(_is_table_row(row, other) for other in inner):
            return
        # A title that goes on from page to page above its table is kept where it first stands.
        earlier = [other for other in neighbours if other.number < page.number]
        if _is_above_table(row, inner, page) and not _is_running(row[0], page, earlier, gap):
            return
        pending += found
        # Text that only repeats may be the body's own first or last line.
        if gap > 1.6 or all(_PAGE_NUMBER.fullmatch(line.text) for line in pending):
            yield from pending
            pending = []


def _is_running(line: Line, page: PrintedPage, neighbours: Sequence[PrintedPage], gap: float) -> bool:
    height = page.box.height
    from_top, from_bottom = (line.top - page.box.top) / height, (page.box.bottom - line.bottom) / height
    in_margin = min(from_top, from_bottom) < _MARGIN
    if line.size > 1.2 * page.usual_size and not _PAGE_NUMBER.fullmatch(line.text):
        return False  # A title, which slides often repeat.
    number = _PAGE_NUMBER.fullmatch(line.text)
    if number and (number[1] or (in_margin and gap > 2 and len(line.text.strip("-–— ")) != 4)):
        return True
    if line in page.rows[-1] and gap > 2 and any(_counts_on(line, page, other) for other in neighbours):
        return True  # A page that was printed from a browser has its footer wherever the text ends.
    if not (in_margin or (number and gap > 2)):
        return False
    for other in neighbours:
        for twin in other.outer_lines:
            same_place = abs((twin.top - other.box.top) - (line.top - page.box.top)) < 3 or (
                abs((other.box.bottom - twin.top) - (page.box.bottom - line.top)) < 3
            )
            if same_place and _repeats(line, twin, other.number - page.number, from_bottom < from_top):
                return True
    return False


def _counts_on(line: Line, page: PrintedPage, other: PrintedPage) -> bool:
    """Whether another page ends with the same words and its own number."""
    twins = (
        twin
        for row in other.rows[-1:]
        for twin in row
        if _NUMBER.split(twin.text) == _NUMBER.split(line.text)
    )
    return any(_numbers_apart(line, other.number - page.number) & _numbers_apart(twin, 0) for twin in twins)


def _repeats(line: Line, twin: Line, pages_on: int, is_footer: bool) -> bool:
    """Whether two lines are the same, or carry their pages' numbers."""
    if abs(line.size - twin.size) > 0.5:
        return False
    if line.text == twin.text or _numbers_apart(line, pages_on) & _numbers_apart(twin, 0):
        return True
    if not is_footer or _NUMBER.sub("", line.text) != _NUMBER.sub("", twin.text):
        return False
    pairs = zip(_NUMBER.findall(line.text), _NUMBER.findall(twin.text), strict=False)
    return [int(b) - int(a) for a, b in pairs if a != b] == [pages_on]


def _numbers_apart(line: Line, added: int) -> set[int]:
    ends = (line.cells[0], line.cells[-1])
    return {int(number) + added for cell in ends for number in _NUMBER_APART.findall(cell.text)}


def _distance(row: list[Line], other: list[Line]) -> float:
    """In units of the first row's font size."""
    return abs(other[0].baseline - row[0].baseline) / row[0].size


def _is_table_row(row: list[Line], inner: list[Line]) -> bool:
    """Whether a row lines up with one further in. A table's header repeats from page to page too."""
    cells, inner_cells = ([cell for line in lines for cell in line.cells] for lines in (row, inner))
    if min(len(cells), len(inner_cells)) < 2 or any(map(_names_page, cells + inner_cells)):
        return False
    same_size = abs(row[0].size - inner[0].size) < 0.15 * inner[0].size
    as_many = len(cells) > 2 or len(inner_cells) == 2
    return same_size and as_many and _distance(row, inner) < (4.5 if len(cells) > 2 else 2.8)


def _names_page(cell: Line) -> bool:
    return bool((number := _PAGE_NUMBER.fullmatch(cell.text)) and number[1])


def _is_above_table(row: list[Line], inner: list[list[Line]], page: PrintedPage) -> bool:
    line = row[0]
    tops = [grid.box.top for grid in page.grids]
    tops += [lines[0].top for lines in inner[:1] if sum(len(other.cells) for other in lines) > 2]
    is_close = any(0 <= top - line.bottom < 2 * line.size for top in tops)
    return is_close and len(row) == len(line.cells) == 1 and line.size > 0.9 * page.usual_size


def _is_stamp(line: Line, page: PrintedPage, neighbours: Sequence[PrintedPage]) -> bool:
    """Text up the side of the page, or a large watermark across it."""
    if not line.askew:
        return False
    margin = _SIDE_MARGIN * page.box.width
    if line.right < page.box.left + margin or line.left > page.box.right - margin:
        return True
    twins = (twin for other in neighbours for twin in other.lines if twin.askew)
    return line.size > 20 and any(twin.text == line.text for twin in twins)

"""Turns one page into paragraphs and tables, in reading order."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from triton_rag.documents.readers.pdf.aligned import continue_table, find_table, lone_header
from triton_rag.documents.readers.pdf.bands import Band, bands_of
from triton_rag.documents.readers.pdf.extent import table_length, tops_header
from triton_rag.documents.readers.pdf.grids import Grid
from triton_rag.documents.readers.pdf.lines import Line
from triton_rag.documents.readers.pdf.margins import PrintedPage, split_margins
from triton_rag.documents.readers.pdf.paragraphs import Paragraph, is_finished, paragraphs_of, usual_step
from triton_rag.documents.readers.pdf.tables import PageTable
from triton_rag.documents.tables.cells import plain

PagePart = Paragraph | PageTable

# A table that ends below this part of the page's height was cut by the page's end.
_PAGE_END = 0.75
_TABLE_NOTE = re.compile(r"[*†‡^]|.{0,60}\bcont(?:inued|'d)", re.IGNORECASE)
_MAX_NOTE_CHARS = 80


class Page(NamedTuple):
    blocks: list[PagePart]
    # The running lines above and below them.
    header: list[str]
    footer: list[str]
    # As in `PrintedPage`.
    hides_text: bool
    problem: str
    is_filled_in: bool


def lay_out(printed: PrintedPage, neighbours: Sequence[PrintedPage], open_table: PageTable | None) -> Page:
    """`open_table` is the table with which the page before ended."""
    header, lines, footer = split_margins(printed, neighbours)
    step = usual_step(lines)
    blocks: list[PagePart] = []
    for part in _with_grids(lines, printed.grids):
        if isinstance(part, Grid) and part.is_form:
            blocks += [Paragraph(plain(row), size=0, bold=False, bottom=part.box.bottom) for row in part.rows]
        elif isinstance(part, Grid):
            blocks.append(PageTable(part.columns, part.rows, part.box.bottom, ruled=True))
        else:
            blocks += _text_blocks(part, printed, step, None if blocks else open_table)
    if open_table:
        _link(blocks, open_table, _page_end(printed))
    return Page(
        blocks,
        [line.text for line in header],
        [line.text for line in footer],
        printed.hides_text,
        printed.problem,
        printed.is_filled_in,
    )


def last_table(blocks: list[PagePart]) -> PageTable | None:
    """The table with which a page ends. A footnote, or a line such as "continued", may follow it."""
    for block in reversed(blocks[-3:]):
        if isinstance(block, PageTable):
            return block
        if not _TABLE_NOTE.match(block.text):
            break
    return None


def _link(blocks: list[PagePart], open_table: PageTable, page_end: float) -> None:
    """Marks the table at the top of a page as a possible continuation."""
    sure = open_table.bottom > page_end
    for block in blocks[:2]:
        if isinstance(block, PageTable):
            if len(block.columns) == len(open_table.columns):
                block.earlier, block.surely_continues = open_table, sure and _lines_up(block, open_table)
            return
        if len(block.text) > _MAX_NOTE_CHARS:
            return
        block_is_note = bool(_TABLE_NOTE.match(block.text))
        if not (sure and (block_is_note or not is_finished(block.text))):
            return
        sure = block_is_note  # Any other line may be a new table's title.


def _page_end(printed: PrintedPage) -> float:
    return printed.box.top + _PAGE_END * printed.box.height


def _with_grids(lines: list[Line], grids: list[Grid]) -> Iterator[list[Line] | Grid]:
    """Each ruled table goes after the nearest line above it."""
    places: dict[int, list[Grid]] = {}
    for grid in sorted(grids, key=lambda grid: (grid.box.top, grid.box.left)):
        above = [(line, number) for number, line in enumerate(lines, 1) if line.baseline < grid.box.top + 2]
        over = [(line, n) for line, n in above if line.left < grid.box.right and grid.box.left < line.right]
        place = max(((line.baseline, number) for line, number in over or above), default=(0, 0))[1]
        places.setdefault(place, []).append(grid)
    start = 0
    for place in sorted(places):
        yield lines[start:place]
        yield from places[place]
        start = place
    yield lines[start:]


def _text_blocks(
    lines: list[Line], printed: PrintedPage, step: float, open_table: PageTable | None
) -> list[PagePart]:
    rules, page_end = printed.rules.horizontal, _page_end(printed)
    bands = bands_of(lines)
    blocks: list[PagePart] = []
    prose: list[Band] = []
    position = 0
    while position < len(bands):
        run = bands[position : position + max(1, table_length(bands, position))]
        table = None
        if open_table and not open_table.ruled and not position:
            table = continue_table(run, open_table, rules)
        if not table and position == len(bands) - 1 and run[0].bottom > page_end:
            table = lone_header(run[0])
        position += len(run)
        while prose and tops_header(prose[-1], run, rules):
            run.insert(0, prose.pop())
        above, table = (0, table) if table else find_table(run, rules) or (len(run), None)
        prose += run[:above]
        if table:
            blocks += [*_paragraphs(prose, step), table]
            prose = []
    return [*blocks, *_paragraphs(prose, step)]


def _paragraphs(bands: list[Band], step: float) -> list[Paragraph]:
    return paragraphs_of([line for band in bands for line in band.lines], step)


def _lines_up(table: PageTable, earlier: PageTable) -> bool:
    """Whether two tables have the same columns, though the margins of facing pages may differ."""
    if not table.columns or table.ruled != earlier.ruled:
        return False
    shift, pairs = (
        table.columns[0][0] - earlier.columns[0][0],
        zip(table.columns, earlier.columns, strict=True),
    )
    if table.ruled:
        return all(abs(ours[1] - shift - theirs[1]) < 3 for ours, theirs in pairs)
    return all(ours[0] - shift < theirs[1] and theirs[0] < ours[1] - shift for ours, theirs in pairs)

"""Finds the paragraphs and plain tables of a PDF page, from where its lines stand."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

# A paragraph, or the rows of a table.
Block = str | list[list[str]]

_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")
_INNER_BREAK = re.compile(r" ?\r\n([.,;:)] ?)?")
_WORD = re.compile(r"\S+")
_MIN_COLUMNS = 3
_MIN_ROWS = 3
_MAX_HEADER_WORDS = 24


class _Span(NamedTuple):
    """Offsets in the page's text, and where the span stands. The heights are of its first and last letter."""

    start: int
    end: int
    left: float
    right: float
    first_bottom: float
    last_bottom: float
    height: float


class _Page:
    def __init__(self, letters: pdfium.PdfTextPage) -> None:
        self._letters = letters
        self.text: str = letters.get_text_range(errors="replace")
        # PDFium counts in UTF-16, so each character beyond it shifts those that follow.
        self._wide = [match.start() for match in re.finditer("[\U00010000-\U0010ffff]", self.text)]
        self._box = raw.FS_RECTF()

    def span(self, start: int, end: int) -> _Span:
        left, _, first_bottom, height = self._place(start)
        _, right, last_bottom, _ = self._place(end - 1)
        return _Span(start, end, left, right, first_bottom, last_bottom, height)

    def cells(self, line: _Span) -> list[_Span]:
        """The parts of a line that stand more than a letter's height apart."""
        cells: list[_Span] = []
        for word in (self.span(*match.span()) for match in _WORD.finditer(self.text, line.start, line.end)):
            if cells and word.left - cells[-1].right < 0.8 * line.height:
                cells[-1] = cells[-1]._replace(end=word.end, right=word.right)
            else:
                cells.append(word)
        return cells

    def words(self, span: _Span) -> str:
        return _INNER_BREAK.sub(lambda at: at[1] or " ", self.text[span.start : span.end])

    def _place(self, offset: int) -> tuple[float, float, float, float]:
        index = raw.FPDFText_GetCharIndexFromTextIndex(
            self._letters.raw, offset + bisect_left(self._wide, offset)
        )
        box = self._box
        raw.FPDFText_GetLooseCharBox(self._letters.raw, index, box)
        return box.left, box.right, box.bottom, max(1.0, box.top - box.bottom)


def page_blocks(letters: pdfium.PdfTextPage) -> list[Block]:
    page = _Page(letters)
    lines = _lines(page)
    steps = [step for a, b in pairwise(lines) if (step := a.last_bottom - b.first_bottom) > 0.8 * b.height]
    # Below the median, since half the lines of a page may start a paragraph.
    usual_step = sorted(steps)[(len(steps) - 1) // 3] if steps else 0
    blocks: list[Block] = []
    position = 0
    while position < len(lines):
        if rows := _table_at(page, lines, position):
            blocks.append(rows)
            position += len(rows)
            continue
        line, last = lines[position], blocks[-1] if blocks else None
        if isinstance(last, str) and not _starts_paragraph(lines[position - 1], line, usual_step):
            blocks[-1] = f"{last}\n{page.words(line)}"
        else:
            blocks.append(page.words(line))
        position += 1
    return blocks


def _lines(page: _Page) -> list[_Span]:
    """PDFium also ends a line at a superscript. Such parts are joined again."""
    lines: list[_Span] = []
    for part in (page.span(*match.span()) for match in _LINE.finditer(page.text)):
        last = lines[-1] if lines else None
        level = last and abs(part.first_bottom - last.last_bottom) < 0.6 * max(last.height, part.height)
        if last and level and part.left > last.right - last.height:
            lines[-1] = last._replace(end=part.end, right=part.right, last_bottom=part.last_bottom)
        else:
            lines.append(part)
    return lines


def _starts_paragraph(above: _Span, line: _Span, usual_step: float) -> bool:
    step = above.last_bottom - line.first_bottom
    indented = 0.7 * line.height < line.left - above.left < 4 * line.height
    return step > min(max(1.3 * usual_step, 1.2 * line.height), 2.5 * line.height) or (
        indented and above.right < line.right - line.height
    )


def _table_at(page: _Page, lines: list[_Span], position: int) -> list[list[str]]:
    """A header line, and the lines below it whose cells each stand under one header. Else nothing."""
    line = lines[position]
    words = page.words(line)
    # Measuring each word is slow, so only lines that are wide for their letters are tried.
    sparse = line.right - line.left > 0.5 * line.height * len(words)
    if not sparse or not _MIN_COLUMNS <= len(words.split()) <= _MAX_HEADER_WORDS:
        return []
    headers = page.cells(line)
    names = [page.words(header) for header in headers]
    if len(names) < _MIN_COLUMNS or not _are_headers(names):
        return []
    above = lines[position - 1]
    if position and 0 < above.last_bottom - line.first_bottom < 2.5 * line.height and page.cells(above)[2:]:
        return []  # The middle of a table whose real header did not line up.
    rows = [names, *_rows_under(page, headers, lines[position:])]
    return rows if len(rows) >= _MIN_ROWS else []


def _are_headers(names: list[str]) -> bool:
    """Words, or a run of years. A lone year or a colon is the mark of a form's labels and values."""
    years = sum(bool(re.fullmatch(r"(19|20)\d\d", name)) for name in names)
    words = sum(bool(re.search(r"[^\W\d]{2}|^[#%Q]", name)) and not name.endswith(":") for name in names)
    return years != 1 and words + years == len(names)


def _rows_under(page: _Page, headers: list[_Span], lines: list[_Span]) -> Iterator[list[str]]:
    for above, line in pairwise(lines):
        if not 0 < above.last_bottom - line.first_bottom < 3 * line.height:
            return
        cells = page.cells(line)
        columns = [_column(cell, headers) for cell in cells]
        if len(cells) < 2 or None in columns or len(set(columns)) < len(columns):
            return
        values = dict(zip(columns, map(page.words, cells), strict=True))
        yield [values.get(column, "") for column in range(len(headers))]


def _column(cell: _Span, headers: list[_Span]) -> int | None:
    above = [n for n, header in enumerate(headers) if header.left < cell.right and cell.left < header.right]
    return above[0] if len(above) == 1 else None

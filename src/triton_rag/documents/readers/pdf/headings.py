"""Finds a PDF's headings: from its outline, or else from the size and weight of the type."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import pypdfium2 as pdfium

from triton_rag.documents.readers.pdf.page import PagePart
from triton_rag.documents.readers.pdf.paragraphs import Paragraph

_MAX_HEADING_CHARS = 150
_NUMBERED = re.compile(r"\d{1,2}((?:\.\d{1,2})*)\.?\s")
_NO_HEADING = re.compile(r"(?:figure|fig\.|table|abbildung|tabelle)\s*\d|.*(?:[.,;]$|=|\.{4})", re.I | re.S)
_WORD = re.compile(r"[^\W\d_]{3}|[\u3040-\ud7a3]{2}")


class PageHeading(NamedTuple):
    # The number of the block on its page before which the section starts.
    position: int
    name: str
    level: int
    # Whether that block is the heading itself.
    is_written: bool


def read_outline(pdf: pdfium.PdfDocument) -> dict[int, list[tuple[str, int]]]:
    """Each page's entries, with their levels. Level 1 would make the first chapter the title."""
    entries = defaultdict(list)
    for bookmark in pdf.get_toc():
        if (target := bookmark.get_dest()) and (index := target.get_index()) is not None:
            entries[index].append((bookmark.get_title(), bookmark.level + 2))
    return entries


def from_outline(blocks: list[PagePart], entries: list[tuple[str, int]]) -> list[PageHeading]:
    """An entry goes to the block that is its heading, or else begins with it, or else to the next one."""
    texts = [_letters(block.text) if isinstance(block, Paragraph) else "" for block in blocks]
    headings, position = [], 0
    for name, level in entries:
        wanted, rest = _letters(name), range(position, len(blocks))
        # The last, since a running header may repeat it.
        exact = [number for number in rest if wanted and texts[number] == wanted][-1:]
        opening = [number for number in rest if texts[number].startswith(wanted)]
        position = [*exact, *opening, position][0]
        headings.append(PageHeading(position, name, level, bool(exact)))
        position += bool(exact)
    return headings


def from_type(pages: Sequence[list[PagePart]]) -> list[list[PageHeading]]:
    """For each page, the short paragraphs that are larger or bolder than the body text."""
    styles: Counter[tuple[float, bool]] = Counter()
    for block in (
        block for blocks in pages for block in blocks if isinstance(block, Paragraph) and block.size
    ):
        styles[_style(block)] += len(block.text)
    if not styles:
        return [[] for _ in pages]
    [(body, _)] = styles.most_common(1)
    found = [
        [
            (n, block)
            for n, block in enumerate(blocks)
            if isinstance(block, Paragraph) and _is_heading(block, body)
        ]
        for blocks in pages
    ]
    ranks = sorted({_rank(block) for page in found for _, block in page})
    headings = [
        [PageHeading(n, block.text, 2 + ranks.index(_rank(block)), True) for n, block in page]
        for page in found
    ]
    # The opening heading is the title if no other is as large.
    top = [heading for page in headings for heading in page if heading.level == 2]
    if len(top) == 1 and headings[0][:1] == top and found[0][0][1].size > 1.3 * body[0]:
        headings[0][0] = top[0]._replace(level=1)
    return headings


def _style(paragraph: Paragraph) -> tuple[float, bool]:
    return round(paragraph.size * 2) / 2, paragraph.bold


def _is_heading(paragraph: Paragraph, body: tuple[float, bool]) -> bool:
    (size, bold), text = _style(paragraph), paragraph.text
    stands_out = size >= 1.15 * body[0] or (bold and not body[1] and size >= body[0])
    is_short = len(text) <= _MAX_HEADING_CHARS and text.count("\n") < 3
    return (
        stands_out
        and is_short
        and not text[:1].islower()
        and bool(_WORD.search(text))
        and not _NO_HEADING.match(text)
    )


def _rank(paragraph: Paragraph) -> tuple[float, bool, int]:
    """Larger type ranks first. In one style, 2 ranks before 2.1."""
    size, bold = _style(paragraph)
    number = _NUMBERED.match(paragraph.text)
    return -size, not bold, number[1].count(".") if number else 0


def _letters(text: str) -> str:
    return re.sub(r"[\W\d]+", "", text[:400]).lower()

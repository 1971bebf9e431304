"""Finds a PDF's headings: from its outline, or else from the size and weight of the type."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import pypdfium2 as pdfium

from triton_rag.documents.readers.pdf.page import PagePart
from triton_rag.documents.readers.pdf.paragraphs import LABELLED, Paragraph

_MAX_HEADING_CHARS = 180
_MIN_PAGES_WITH_COVER = 4
_NUMBERED = re.compile(r"\d{1,2}((?:\.\d{1,2})*)\.?\s")
_NO_HEADING = re.compile(
    r"(?:figure|fig\.|table|abbildung|tabelle)\s*\d|\(.*\)$|[☐☑☒]|.*(?:[.,;]$|=|\.{4})", re.I | re.S
)
_WORD = re.compile(r"[^\W\d_]{3}|[\u3040-\ud7a3]{2}")


class PageHeading(NamedTuple):
    # The number of the block on its page before which the section starts.
    position: int
    name: str
    level: int
    # Whether that block is the heading itself.
    is_written: bool


class Entry(NamedTuple):
    name: str
    level: int
    # The height on its page to which it leads.
    top: float


def read_outline(pdf: pdfium.PdfDocument) -> dict[int, list[Entry]]:
    """Each page's entries, with their levels. Level 1 would make the first chapter the title."""
    entries = defaultdict(list)
    for bookmark in pdf.get_toc():
        if (target := bookmark.get_dest()) and (index := target.get_index()) is not None:
            mode, view = target.get_view()
            top = (
                view[1:2]
                if mode == pdfium.raw.PDFDEST_VIEW_XYZ
                else view[:1]
                if mode == pdfium.raw.PDFDEST_VIEW_FITH
                else []
            )
            entries[index].append(
                Entry(bookmark.get_title(), bookmark.level + 2, -top[0] if any(top) else -math.inf)
            )
    return entries


def from_outline(blocks: list[PagePart], entries: list[Entry]) -> list[PageHeading]:
    """An entry goes to the block that is its heading, or else begins with it, or else to where it leads."""
    texts = [_letters(block.text) if isinstance(block, Paragraph) else "" for block in blocks]
    headings, position = [], 0
    for name, level, top in entries:
        wanted, rest = _letters(name), range(position, len(blocks))
        # The last, since a running header may repeat it.
        exact = [number for number in rest if wanted and texts[number] == wanted][-1:]
        opening = [number for number in rest if texts[number].startswith(wanted)]
        numbered = [
            n for n in rest if wanted and texts[n].endswith(wanted) and len(texts[n]) < len(wanted) + 10
        ]
        below = [number for number in rest if blocks[number].bottom > top]
        position = [*exact, *numbered, *opening, *below, position][0]
        headings.append(PageHeading(position, name, level, bool(exact)))
        position += bool(exact)
    return headings


def from_type(pages: Sequence[list[PagePart]]) -> list[list[PageHeading]]:
    """For each page, the short paragraphs that are larger or bolder than the body text."""
    body = _body_style(pages)
    found = [
        [
            (n, block)
            for n, block in enumerate(blocks)
            if isinstance(block, Paragraph) and _is_heading(block, body)
        ]
        for blocks in pages
    ]
    # Type that only the cover has heads nothing beyond it, so it ranks last.
    inside = found[len(pages) >= _MIN_PAGES_WITH_COVER :]
    ranks = sorted({_rank(block) for page in inside for _, block in page})
    levels = defaultdict(lambda: 2 + len(ranks), {rank: level for level, rank in enumerate(ranks, 2)})
    return [[PageHeading(n, block.text, levels[_rank(block)], True) for n, block in page] for page in found]


def shown_title(pages: Sequence[list[PagePart]]) -> str:
    """The first page's largest line, if no other heading is as large."""
    large = 1.3 * _body_style(pages)[0]
    found = [
        (round(block.size), number, block.text)
        for number, blocks in enumerate(pages)
        for block in blocks
        if isinstance(block, Paragraph)
        and block.size > large
        and _is_name(block.text.rstrip("."))
        and not block.fills_last_line
    ]
    top = max(found, default=(0, 0, ""))[0]
    largest = [(number, text) for size, number, text in found if size == top]
    return largest[0][1] if len(largest) == 1 and largest[0][0] == 0 else ""


def _body_style(pages: Sequence[list[PagePart]]) -> tuple[float, bool]:
    styles: Counter[tuple[float, bool]] = Counter()
    for block in chain.from_iterable(pages):
        if isinstance(block, Paragraph) and block.size:
            styles[_style(block)] += len(block.text)
    return max(styles, key=styles.__getitem__, default=(0, False))


def _style(paragraph: Paragraph) -> tuple[float, bool]:
    return round(paragraph.size * 2) / 2, paragraph.bold


def _is_heading(paragraph: Paragraph, body: tuple[float, bool]) -> bool:
    (size, bold), text = _style(paragraph), paragraph.text
    is_marked = (bold and not body[1]) or (text.isupper() and bool(LABELLED.match(text)))
    return (size >= 1.15 * body[0] or (is_marked and size >= body[0])) and _is_name(text)


def _is_name(text: str) -> bool:
    is_short = len(text) <= _MAX_HEADING_CHARS and text.count("\n") < 3
    return is_short and not text[:1].islower() and bool(_WORD.search(text)) and not _NO_HEADING.match(text)


def _rank(paragraph: Paragraph) -> tuple[float, bool, bool, int]:
    """Larger type ranks first. In one size, capitals and `Part 2:` come before bold, and 2 before 2.1."""
    (size, bold), text = _style(paragraph), paragraph.text
    number = _NUMBERED.match(text)
    is_minor = not (LABELLED.match(text) or text.isupper())
    return -size, is_minor, is_minor and not bold, number[1].count(".") if number else 0


def _letters(text: str) -> str:
    return re.sub(r"[\W\d]+", "", text[:400]).lower()

"""Reads a PDF page by page, and gives its headings, paragraphs and tables."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, pairwise

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from triton_rag.documents import tree
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.model import LOCKED, LockedFile, UnreadableFile
from triton_rag.documents.readers.ocr import UNCLEAR
from triton_rag.documents.readers.pdf.forms import xfa_values
from triton_rag.documents.readers.pdf.headings import (
    PageHeading,
    from_outline,
    from_type,
    read_outline,
    shown_title,
)
from triton_rag.documents.readers.pdf.margins import PrintedPage, first_copies
from triton_rag.documents.readers.pdf.page import Page, PagePart, last_table, lay_out
from triton_rag.documents.readers.pdf.paragraphs import Paragraph
from triton_rag.documents.readers.pdf.printed import read_page
from triton_rag.documents.readers.pdf.scales import repeat_scales
from triton_rag.documents.readers.pdf.sentences import join_across_break, word_mender
from triton_rag.documents.readers.pdf.tables import table_block

# How many pages on either side are searched for a running header. Facing pages often have different ones.
_NEARBY_PAGES = 2
_PROBLEMS = {
    "corrupt": "the corrupt pages {} were left out",
    "scanned": "no text was read from the scanned pages {}; set documents.ocr = true",
    "unclear": f"text on the scanned pages {{}} is {UNCLEAR}",
}
# D:YYYYMMDDHHmmSS+HH'mm', which may end early.
_DATE = re.compile(r"(?:D:)?(\d{8})((?:\d\d){0,3})(?:(Z)|([-+]\d\d)'?(\d\d)?)?")


def read(data: bytes, draft: DocumentDraft) -> Iterator[tree.Node]:
    with closing(_open(data)) as pdf:
        pages = list(_laid_out(read_page(pdf, number, draft.settings) for number in range(len(pdf))))
        outline = read_outline(pdf)
        with suppress(UnicodeError):
            draft.set_properties(
                pdf.get_metadata_value("Title"), _iso_date(pdf.get_metadata_value("CreationDate"))
            )
        if pages and not any(page.is_filled_in for page in pages):
            pages[-1].blocks.extend(Paragraph(value, size=0, bold=False) for value in xfa_values(pdf))
    _report(pages, draft)
    bodies = [page.blocks for page in pages]
    _mend(bodies)
    draft.shown_title = shown_title(bodies)
    repeat_scales(pages)
    headings = [from_outline(b, outline[n]) for n, b in enumerate(bodies)] if outline else from_type(bodies)
    seen: set[tuple[str, int, str]] = set()
    for number, page in enumerate(pages):
        header, footer = (
            tree.Margin("\n".join(first_copies(lines, number, seen))) for lines in (page.header, page.footer)
        )
        yield tree.Page(number + 1, [header, *_with_headings(page.blocks, headings[number]), footer])


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise LockedFile(LOCKED) from None
        raise


def _laid_out(printed: Iterable[PrintedPage]) -> Iterator[Page]:
    """Holds only a few pages' words at once."""
    window: deque[PrintedPage | None] = deque([None] * 2 * _NEARBY_PAGES, 2 * _NEARBY_PAGES + 1)
    open_table = None
    for ahead in chain(printed, [None] * _NEARBY_PAGES):
        window.append(ahead)
        if middle := window[_NEARBY_PAGES]:
            page = lay_out(middle, [other for other in window if other and other is not middle], open_table)
            open_table = last_table(page.blocks)
            yield page


def _iso_date(written: str) -> str:
    if not (date := _DATE.match(written)):
        return ""
    day, time, utc, hours, minutes = date.groups("")
    return f"{day}T{time:0<6}{utc}{hours}{minutes}"


def _report(pages: list[Page], draft: DocumentDraft) -> None:
    for number, page in enumerate(pages, 1):
        if page.hides_text:
            draft.hides(f"covered, cropped or invisible text on page {number}")
    for problem, cause in _PROBLEMS.items():
        if numbers := [str(number) for number, page in enumerate(pages, 1) if page.problem == problem]:
            cause = cause.format(
                ", ".join(numbers[:10]) + (f" and {len(numbers) - 10} more" if numbers[10:] else "")
            )
            if not any(page.blocks or page.hides_text for page in pages):
                raise UnreadableFile(cause)
            draft.warn(cause)


def _mend(pages: list[list[PagePart]]) -> None:
    for before, after in pairwise(pages):
        join_across_break(before, after)
    blocks = list(chain.from_iterable(pages))
    mend = word_mender([block.text for block in blocks if isinstance(block, Paragraph)])
    for block in blocks:
        if isinstance(block, Paragraph):
            block.text = mend(block.text)
        else:
            block.rows = [[cell and mend(cell) for cell in row] for row in block.rows]


def _with_headings(blocks: list[PagePart], headings: list[PageHeading]) -> Iterator[tree.Node]:
    position = 0
    for heading in headings:
        yield from map(_node, blocks[position : heading.position])
        position = heading.position
        written = (
            block.text if heading.is_written and isinstance(block := blocks[position], Paragraph) else ""
        )
        yield tree.Heading(heading.name, heading.level, written=written)
        position += bool(written)
    yield from map(_node, blocks[position:])


def _node(block: PagePart) -> tree.Node:
    return tree.Paragraph(block.text) if isinstance(block, Paragraph) else table_block(block)

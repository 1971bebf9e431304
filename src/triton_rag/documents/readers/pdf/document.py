"""Reads a PDF page by page, and adds its headings, paragraphs and tables to a draft."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, pairwise

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.model import UnreadableFile
from triton_rag.documents.readers.ocr import recognize
from triton_rag.documents.readers.pdf.headings import (
    PageHeading,
    from_outline,
    from_type,
    read_outline,
    shown_title,
)
from triton_rag.documents.readers.pdf.margins import PrintedPage, first_copies
from triton_rag.documents.readers.pdf.page import Page, PagePart, last_table, lay_out, read_page
from triton_rag.documents.readers.pdf.paragraphs import Paragraph
from triton_rag.documents.readers.pdf.properties import read_properties
from triton_rag.documents.readers.pdf.scales import note_scales
from triton_rag.documents.readers.pdf.sentences import join_across_break, word_mender
from triton_rag.documents.readers.pdf.tables import add_page_table

# How many pages on either side are searched for a running header. Facing pages often have different ones.
_NEARBY_PAGES = 2
# A scanner may stamp a page number or a date on its picture.
_MAX_STAMP_CHARS = 40
_MAX_ORNAMENTS = 20
_OCR_CURE = "install triton-rag[ocr] and set documents.ocr = true"


def read(data: bytes, draft: DocumentDraft) -> None:
    with closing(_open(data)) as pdf:
        if pdf.get_formtype() == raw.FORMTYPE_ACRO_FORM:
            pdf.init_forms()
        scanned: list[str] = []
        pages = _read_pages(pdf, draft, scanned)
        outline = read_outline(pdf)
        read_properties(pdf, draft)
    bodies = [page.blocks for page in pages]
    _mend(bodies)
    draft.suggest_title(shown_title(bodies))
    note_scales(pages)
    headings = [from_outline(b, outline[n]) for n, b in enumerate(bodies)] if outline else from_type(bodies)
    seen: set[tuple[str, int, str]] = set()
    for number, page in enumerate(pages):
        draft.turn_to_page(number + 1)
        draft.add("\n".join(first_copies(page.header, number, seen)))
        _add_page(draft, page.blocks, headings[number])
        draft.add("\n".join(first_copies(page.footer, number, seen)))
    if scanned:
        if draft.blank:
            raise UnreadableFile(f"no text: the pages are scanned pictures; {_OCR_CURE}")
        numbers = ", ".join(scanned[:10]) + (f" and {len(scanned) - 10} more" if scanned[10:] else "")
        draft.warn(f"no text was read from the scanned pages {numbers}; {_OCR_CURE}")


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableFile("locked with a password; save a copy without one") from None
        raise


def _read_pages(pdf: pdfium.PdfDocument, draft: DocumentDraft, scanned: list[str]) -> list[Page]:
    """Holds only a few pages' words at once. Adds the numbers of unread scans to `scanned`."""
    pages: list[Page] = []
    window: deque[PrintedPage | str] = deque([""] * _NEARBY_PAGES, 2 * _NEARBY_PAGES + 1)
    for ahead in chain(_printed_pages(pdf, draft, scanned), [""] * _NEARBY_PAGES):
        window.append(ahead)
        if len(window) < 2 * _NEARBY_PAGES + 1:
            continue
        if isinstance(printed := window[_NEARBY_PAGES], str):
            pages.append(Page([Paragraph(printed, size=0, bold=False)]))
            continue
        neighbours = [other for other in window if isinstance(other, PrintedPage) and other is not printed]
        pages.append(lay_out(printed, neighbours, last_table(pages[-1].blocks) if pages else None))
    return pages


def _printed_pages(
    pdf: pdfium.PdfDocument, draft: DocumentDraft, scanned: list[str]
) -> Iterator[PrintedPage | str]:
    """A page that has only been through OCR, or is corrupt, comes as bare text."""
    for index in range(len(pdf)):
        try:
            if pdf.formenv:
                # Makes what was typed into a form part of the page's text.
                with closing(pdf[index]) as page:
                    raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
            page = pdf[index]
        except pdfium.PdfiumError:
            draft.warn(f"page {index + 1} is corrupt and was left out")
            yield ""
            continue
        with closing(page):
            printed = read_page(page, index)
            is_scan = _is_scan(page, printed)
            if is_scan and not draft.settings.ocr:
                scanned.append(str(index + 1))
            yield recognize(page) if is_scan and draft.settings.ocr else printed


def _is_scan(page: pdfium.PdfPage, printed: PrintedPage) -> bool:
    letters = sum(len(word.text) for line in printed.lines for word in line.words)
    if printed.grids or letters > _MAX_STAMP_CHARS:
        return False
    if not letters:  # Letters may also be drawn as outlines.
        return raw.FPDFPage_CountObjects(page) > _MAX_ORNAMENTS or bool(_pictures(page))
    boxes = [picture.get_bounds() for picture in _pictures(page)]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return covered > page.get_width() * page.get_height() / 2


def _pictures(page: pdfium.PdfPage) -> list[pdfium.PdfImage]:
    return list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))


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


def _add_page(draft: DocumentDraft, blocks: list[PagePart], headings: list[PageHeading]) -> None:
    position = 0
    for heading in headings:
        _add_blocks(draft, blocks[position : heading.position])
        position = heading.position
        if heading.is_written and isinstance(block := blocks[position], Paragraph):
            draft.add_heading(heading.name, heading.level, written=block.text)
            position += 1
        else:
            draft.enter(heading.name, heading.level)
    _add_blocks(draft, blocks[position:])


def _add_blocks(draft: DocumentDraft, blocks: list[PagePart]) -> None:
    for block in blocks:
        if isinstance(block, Paragraph):
            draft.add(block.text)
        else:
            add_page_table(draft, block)

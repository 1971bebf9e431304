"""PDF files. Headings come from the outline."""

import re
import unicodedata
from collections import defaultdict
from contextlib import closing

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.model import UnreadableFile
from triton_rag.documents.readers.ocr import recognize
from triton_rag.documents.readers.pdf_layout import Block, page_blocks
from triton_rag.documents.tables import add_table

_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
# PDFium joins the lines of a hyphenated word, and leaves this mark for the hyphen.
_BROKEN_WORD = re.compile(r"(\w{0,40})[\ufffe\x02](\w{0,40})")
_COMPOUND = re.compile(r"\b\w++-\w+")
# A scanner may stamp a page number or a date on its picture.
_MAX_STAMP_CHARS = 40
_MAX_ORNAMENTS = 20
_OCR_CURE = "install triton-rag[ocr] and set documents.ocr = true"


def read(data: bytes, draft: DocumentDraft) -> None:
    with closing(_open(data)) as pdf:
        if pdf.get_formtype() == raw.FORMTYPE_ACRO_FORM:
            pdf.init_forms()
        pages = [_read_page(pdf, index, draft) for index in range(len(pdf))]
        outline = _outline(pdf)
        draft.suggest_title(pdf.get_metadata_value("Title"))
    text = " ".join(block for blocks, _ in pages for block in blocks if isinstance(block, str))
    compounds = set(_COMPOUND.findall(text.lower()))
    for index, (blocks, _) in enumerate(pages):
        draft.turn_to_page(index + 1)
        _add_page(draft, blocks, outline[index], compounds)
    if scanned := [str(index + 1) for index, (_, is_scan) in enumerate(pages) if is_scan]:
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


def _read_page(pdf: pdfium.PdfDocument, index: int, draft: DocumentDraft) -> tuple[list[Block], bool]:
    """The page's blocks, and whether it is a scan that was left unread."""
    try:
        if pdf.formenv:
            # Makes what was typed into a form part of the page's text.
            with closing(pdf[index]) as page:
                raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        page = pdf[index]
    except pdfium.PdfiumError:
        draft.warn(f"page {index + 1} is corrupt and was left out")
        return [], False
    with closing(page):
        blocks = page_blocks(page.get_textpage())
        if not _is_scan(page, blocks):
            return blocks, False
        return ([recognize(page)], False) if draft.settings.ocr else (blocks, True)


def _is_scan(page: pdfium.PdfPage, blocks: list[Block]) -> bool:
    if not blocks:  # Letters may also be drawn as outlines.
        return raw.FPDFPage_CountObjects(page) > _MAX_ORNAMENTS or bool(_pictures(page))
    if sum(len(str(block)) for block in blocks) > _MAX_STAMP_CHARS:
        return False
    boxes = [picture.get_bounds() for picture in _pictures(page)]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return covered > page.get_width() * page.get_height() / 2


def _pictures(page: pdfium.PdfPage) -> list[pdfium.PdfImage]:
    return list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))


def _outline(pdf: pdfium.PdfDocument) -> dict[int, list[tuple[str, int]]]:
    """Each page's headings, with their levels. Level 1 would make the first chapter the title."""
    headings = defaultdict(list)
    for bookmark in pdf.get_toc():
        if (target := bookmark.get_dest()) and (index := target.get_index()) is not None:
            headings[index].append((bookmark.get_title(), bookmark.level + 2))
    return headings


def _add_page(
    draft: DocumentDraft, blocks: list[Block], headings: list[tuple[str, int]], compounds: set[str]
) -> None:
    blocks = [_mend(block, compounds) if isinstance(block, str) else block for block in blocks]
    position = 0
    for heading, level in headings:
        found = _find_heading(blocks, position, heading)
        for block in blocks[position:found]:
            _add_block(draft, block)
        draft.enter(heading, level)
        position = found
        if found < len(blocks) and _letters(blocks[found]) == _letters(heading):
            draft.add_heading(heading, level, written=str(blocks[found]))
            position += 1
    for block in blocks[position:]:
        _add_block(draft, block)


def _add_block(draft: DocumentDraft, block: Block) -> None:
    if isinstance(block, str):
        draft.add(block)
    else:
        add_table(draft, [[cell.translate(_LIGATURES) for cell in row] for row in block])


def _letters(block: Block) -> str:
    return re.sub(r"[\W\d]+", "", block[:400]).lower() if isinstance(block, str) else ""


def _find_heading(blocks: list[Block], start: int, heading: str) -> int:
    """The block that is the heading, or else begins with it, or else the first."""
    wanted, texts = _letters(heading), [_letters(block) for block in blocks[start:]]
    # The last, since a running header may repeat it.
    exact = [number for number, text in enumerate(texts) if text == wanted][-1:]
    opening = [number for number, text in enumerate(texts) if text.startswith(wanted)]
    return start + [*exact, *opening, 0][0]


def _mend(text: str, compounds: set[str]) -> str:
    """Keeps a line-end hyphen only in a name or code, or where the file has that compound elsewhere."""

    def join(parts: re.Match[str]) -> str:
        before, after = parts.groups()
        is_name = (
            after[:1].isdigit() or before[-1:].isdigit() or (after[:1].isupper() and not after.isupper())
        )
        return f"{before}-{after}" if is_name or f"{before}-{after}".lower() in compounds else before + after

    text = text.translate(_LIGATURES)
    return _BROKEN_WORD.sub(join, text) if "\ufffe" in text or "\x02" in text else text

"""Gathers all that one page shows. It needs no other page, so pages can be read in any order."""

from contextlib import closing

import pypdfium2 as pdfium

from triton_rag.documents.readers.pdf.drawings import find_rules, mark_fenced, mark_links, mark_struck
from triton_rag.documents.readers.pdf.forms import Entry, entry_of, place, read_entries, split_late
from triton_rag.documents.readers.pdf.fractions import join_fractions
from triton_rag.documents.readers.pdf.geometry import Box, PlacedWord, Rules
from triton_rag.documents.readers.pdf.grids import take_grids
from triton_rag.documents.readers.pdf.hidden import find_hidden
from triton_rag.documents.readers.pdf.lines import lines_of
from triton_rag.documents.readers.pdf.margins import PrintedPage
from triton_rag.documents.readers.pdf.objects import TEXT, Item, page_items, without
from triton_rag.documents.readers.pdf.scans import broken_fonts, read_area, unspelt_area
from triton_rag.documents.readers.pdf.words import PageWords
from triton_rag.settings.documents import DocumentSettings

# More than this, written over other text, is a new page and no correction.
_MAX_CORRECTED_WORDS = 100
_MAX_CORRECTIONS_DEEP = 3


def read_page(pdf: pdfium.PdfDocument, number: int, settings: DocumentSettings) -> PrintedPage:
    try:
        page = pdf[number]
    except pdfium.PdfiumError:
        return PrintedPage(number, Box(0, 0, 1, 1), [], [], Rules([], []), problem="corrupt")
    with closing(page):
        return _Reader(page, settings).read(number)


class _Reader:
    def __init__(self, page: pdfium.PdfPage, settings: DocumentSettings) -> None:
        self._page, self._settings, self._items = page, settings, page_items(page)
        self._text = PageWords(page)
        self._upright = self._text.upright
        self._rules = find_rules(page, self._items, self._upright)
        self._hides = False
        self._problem = ""

    def read(self, number: int) -> PrintedPage:
        page, rules = self._page, self._rules
        words, entries = self._shown(self._text, self._items, _MAX_CORRECTIONS_DEEP)
        filled = read_entries(page, self._upright)
        self._hides |= any(entry.words and not entry.is_shown for entry in filled)
        entries += [entry for entry in filled if entry.is_shown or self._settings.include_hidden]
        words = self._with_scans(words, entries)
        mark_struck(words, rules.horizontal)
        words = join_fractions(
            words, rules.horizontal
        )  # Any earlier, and its bar would strike a fraction out.
        mark_links(words, page, self._upright)
        mark_fenced(words, rules.vertical)
        lines, late = split_late(lines_of(words))
        if entries or late:
            words = place([word for line in lines for word in line.words], entries + late)
        grids, outside = take_grids(words, rules)
        lines = lines_of(outside) if grids or entries or late else lines
        box = self._upright.box(*page.get_bbox())
        return PrintedPage(
            number, box, lines, grids, rules, self._hides, self._problem, any(e.words for e in filled)
        )

    def _shown(self, text: PageWords, items: list[Item], depth: int) -> tuple[list[PlacedWord], list[Entry]]:
        """The words that can be seen, and the corrections."""
        words = text.words(self._rules.horizontal)
        letters, corrections = find_hidden(self._page, items, text, words)
        if corrections and depth:
            # PDFium would mingle the two, and drop each new letter that is the same as the one beneath.
            written_over = set(map(id, corrections))
            beneath = [item for item in items if item.kind == TEXT and id(item) not in written_over]
            (words, entries), (new, newer) = (
                self._shown_without(off, items, depth) for off in (corrections, beneath)
            )
            if len(new) > _MAX_CORRECTED_WORDS:
                return words + new, entries + newer
            return words, entries + [entry_of(cell) for line in lines_of(new) for cell in line.cells] + newer
        self._hides |= bool(letters)
        if not letters or self._settings.include_hidden:
            return words, []
        return text.words(self._rules.horizontal, letters), []

    def _shown_without(
        self, off: list[Item], items: list[Item], depth: int
    ) -> tuple[list[PlacedWord], list[Entry]]:
        left_out = set(map(id, off))
        with without(off):
            return self._shown(
                PageWords(self._page, self._upright),
                [item for item in items if id(item) not in left_out],
                depth - 1,
            )

    def _with_scans(self, words: list[PlacedWord], entries: list[Entry]) -> list[PlacedWord]:
        fonts = broken_fonts(self._text, words)
        cipher = [word for word in words if word.style and word.style.font in fonts] if fonts else []
        words = [word for word in words if word.style and word.style.font not in fonts] if fonts else words
        if not (area := unspelt_area(self._page, self._upright, self._items, words, cipher)):
            return words
        if not self._settings.ocr:
            self._problem = "scanned"
            return words
        unspelt = self._text.addresses(cipher)
        left_out = [item for item in self._items if item.kind == TEXT and bytes(item.handle) not in unspelt]
        found, is_whole = read_area(self._page, self._upright, area, left_out, self._settings)
        self._problem = "" if is_whole else "unclear"
        # Fields are drawn too, and a picture may lie under the text that spells it out.
        known = [word.box for word in words if not word.askew] + [
            entry.box for entry in entries if entry.words
        ]
        found = [word for word in found if not any(box.holds(*word.centre) for box in known)]
        if cipher and len(cipher) < len(words):  # Single words, in the midst of others.
            entries += [entry_of(line) for line in lines_of(found)]
            return words
        position = max(
            (n for n, word in enumerate(words, 1) if found and word.baseline < found[0].baseline), default=0
        )
        return words[:position] + found + words[position:]

"""Gets a page's words from PDFium, in the order in which the file draws them."""

import ctypes
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from triton_rag.documents import symbols
from triton_rag.documents.readers.pdf import quick
from triton_rag.documents.readers.pdf.drawings import strikes_part
from triton_rag.documents.readers.pdf.geometry import Box, PlacedWord, Rule, Style, Upright
from triton_rag.documents.readers.pdf.objects import INK, NO_INK, fill_colour
from triton_rag.documents.readers.pdf.right_to_left import RIGHT_TO_LEFT

# PDFium leaves this in place of a hyphen at a line end.
BROKEN_WORD_MARK = "\ufffe"

_TOKEN = re.compile(r"[^\s\ufffe\x00]+\ufffe?")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{2,}[.,;:]?")
_BOLD_FONT = re.compile(rb"bold|black|heavy|demi|-medi$|cmbx|sfbx", re.IGNORECASE)
_SYMBOL_FONT = re.compile(rb"(?:\w{6}\+)?(wingdings|webdings|zapfdingbats)[ -]?(\d?)", re.IGNORECASE)
_FONT_NAME_BYTES = ctypes.c_ulong(128)
_STROKED = (raw.FPDF_TEXTRENDERMODE_STROKE, raw.FPDF_TEXTRENDERMODE_FILL_STROKE, raw.FPDF_TEXTRENDERMODE_CLIP)


class PageWords:
    """Asks PDFium about each word's first and last letter only, since every call takes microseconds."""

    def __init__(self, page: pdfium.PdfPage, upright: Upright | None = None) -> None:
        self._letters = letters = page.get_textpage()  # Keeps the handle open.
        self._handle = letters.raw
        self._styles: dict[bytes, Style] = {}
        # PDFium writes its answers into these.
        self._rect, self._matrix, self._font = (
            raw.FS_RECTF(),
            raw.FS_MATRIX(),
            ctypes.create_string_buffer(_FONT_NAME_BYTES.value),
        )
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        # ctypes is slow to make these for each call.
        self._to_rect, self._to_matrix = ctypes.byref(self._rect), ctypes.byref(self._matrix)
        self._to_origin = ctypes.byref(self._x), ctypes.byref(self._y)
        count = letters.count_chars()
        text = letters.get_text_range(errors="replace")
        if len(text) != count:  # Offsets in the text have to be PDFium's numbers for the letters.
            text = "".join(chr(min(raw.FPDFText_GetUnicode(self._handle, n), 0x10FFFF)) for n in range(count))
        self._text = text.replace("\x02", BROKEN_WORD_MARK)
        self._tokens = [(*match.span(), self._style(match.start())) for match in _TOKEN.finditer(self._text)]
        directions: Counter[int] = Counter()
        for start, end, style in self._tokens:
            directions[round(style.degrees / 90) % 4 * 90] += end - start
        self.upright = upright or Upright(
            max(directions, key=directions.__getitem__, default=page.get_rotation())
        )
        self.has_invisible = any(not style.colour[3] for style in self._styles.values())

    def words(self, horizontal_rules: Sequence[Rule], left_out: Set[int] = frozenset()) -> list[PlacedWord]:
        """Where a word is not one piece in left-to-right order, it comes a letter at a time."""
        by_letter = bool(RIGHT_TO_LEFT.search(self._text))
        words = []
        for start, end, style in self._tokens:
            if end - start > 1 and self._text[end - 1] in ".," and self._is_late_point(end - 1, style):
                letters = [
                    self._word(index, index + 1, style)
                    for index in range(start, end)
                    if index not in left_out
                ]
                words += [
                    replace(each, spaced=None) for each in sorted(letters, key=lambda each: each.centre[0])
                ]
                continue
            one_style = end - start == 1 or self._is_one_style(start, end, style)
            for first, stop, own in [(start, end, style)] if one_style else self._by_style(start, end):
                word = None if by_letter else self._word(first, stop, own)
                is_cut = left_out and not left_out.isdisjoint(range(first, stop))
                if not word or is_cut or _is_spread_out(word) or strikes_part(horizontal_rules, word):
                    kept = [index for index in range(first, stop) if index not in left_out]
                    words += [self._word(index, index + 1, own) for index in kept]
                    # What is left of 1250 must not read as 10.
                    for rest in words[len(words) - len(kept) :] if is_cut else ():
                        rest.spaced = rest.spaced or rest.letters.start - 1 in left_out
                else:
                    words.append(word)
        return words

    def letter_boxes(self, word: PlacedWord) -> list[Box]:
        return [self.upright.box(*self._letters.get_charbox(index)) for index in word.letters]

    def addresses(self, words: Iterable[PlacedWord]) -> set[bytes]:
        """Of the text objects that draw them, which may be one for each letter."""
        return {self._style(index).address for word in words for index in word.letters}

    def lacks_map(self, word: PlacedWord) -> bool:
        """Whether its font does not say which letters it has."""
        return bool(raw.FPDFText_HasUnicodeMapError(self._handle, word.letters.start) == 1)

    def _is_late_point(self, index: int, style: Style) -> bool:
        """Whether a decimal point is drawn after the digits that it stands among."""
        if (
            not self._text[index - 1].isdigit()
            or self._style(index) is style
            or RIGHT_TO_LEFT.search(self._text)
        ):
            return False
        digit, point = (self._word(each, each + 1, style) for each in (index - 1, index))
        return point.centre[0] < digit.centre[0]

    def _is_one_style(self, start: int, end: int, first: Style) -> bool:
        """Some programs draw each letter by itself. Those inside a plain word need no look."""
        if (last := self._style(end - 1)) is first:
            return True
        return (
            last[:3] == first[:3]
            and bool(_PLAIN_WORD.fullmatch(self._text, start, end))
            and not self._moves(first, last)
        )

    def _by_style(self, start: int, end: int) -> Iterator[tuple[int, int, Style]]:
        style = other = self._style(start)
        for index in range(start + 1, end):
            before, other = other, self._style(index)
            if other is before:
                continue
            # A capital that is drawn apart from the small letter before it may begin a cell that touches.
            is_seam = self._text[index].isupper() and self._text[index - 1].islower()
            if is_seam or other[:3] != style[:3] or self._moves(style, other):
                yield start, index, style
                start, style = index, other
        yield start, end, style

    def _moves(self, style: Style, other: Style) -> bool:
        return abs(self.upright.point(*style.origin)[1] - self.upright.point(*other.origin)[1]) > 0.5

    def _word(self, start: int, end: int, style: Style) -> PlacedWord:
        rect, span = self._rect, self.upright.span
        quick.letter_box(self._handle, start, self._to_rect)
        left, right = span(rect.left, rect.top, rect.right, rect.bottom)
        if end - start > 1:
            quick.letter_box(self._handle, end - 1, self._to_rect)
            last_left, last_right = span(rect.left, rect.top, rect.right, rect.bottom)
            left, right = min(left, last_left), max(right, last_right)
        askew = 10 < (style.degrees - self.upright.degrees) % 360 < 350
        before = self._text[start - 1] if start else "\n"
        spaced = None if before in "\r\n" else before.isspace()
        baseline = self.upright.point(*style.origin)[1]
        text = self._text[start:end]
        if font := _symbol_font(style.font):
            text = symbols.translate(text, font).strip() or text
        return PlacedWord(
            text, left, right, baseline, style.size, style.bold, spaced, askew, style, range(start, end)
        )

    def _style(self, index: int) -> Style:
        text_object = quick.letter_object(self._handle, index)
        key = bytes(text_object)  # Its address.
        if not text_object or key not in self._styles:
            self._styles[key] = self._read_style(index, text_object)
        return self._styles[key]

    def _read_style(self, index: int, text_object: Any) -> Style:
        matrix, x, y, rect = self._matrix, self._x, self._y, self._rect
        quick.letter_matrix(self._handle, index, self._to_matrix)
        quick.letter_origin(self._handle, index, *self._to_origin)
        self._font.value = b""
        quick.letter_font(self._handle, index, self._font, _FONT_NAME_BYTES, None)
        a, b, c, d = matrix.a, matrix.b, matrix.c, matrix.d
        # Slanting makes letters no taller.
        size = abs(quick.letter_size(self._handle, index) * (a * d - b * c)) / (math.hypot(a, b) or 1)
        if size < 2:  # The size of a bitmap font says nothing of how large its letters are.
            quick.letter_box(self._handle, index, self._to_rect)
            size = max(size, rect.top - rect.bottom, 0.1)
        degrees = round(math.degrees(math.atan2(b, a)))
        font, mode = self._font.value, quick.render_mode(text_object)
        colour = (
            INK
            if mode in _STROKED
            else NO_INK
            if mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE
            else fill_colour(text_object)
        )
        is_clipped = quick.count_clip_paths(quick.clip(text_object)) > 0
        return Style(
            round(size, 1),
            _is_bold(font),
            degrees,
            (x.value, y.value),
            bytes(text_object),
            font,
            colour,
            is_clipped,
        )


def _is_spread_out(word: PlacedWord) -> bool:
    """Some programs place the cells of a row by widening the space between letters, which PDFium ignores."""
    letter_width = 0.65 if word.text.isascii() else 1
    return word.right - word.left > (letter_width * len(word.text) + 0.6) * word.size


@lru_cache
def _symbol_font(font: bytes) -> str:
    return b" ".join(found.groups()).decode().strip() if (found := _SYMBOL_FONT.match(font)) else ""


@lru_cache
def _is_bold(font: bytes) -> bool:
    return bool(_BOLD_FONT.search(font))

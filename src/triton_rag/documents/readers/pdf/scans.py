"""Reads by OCR what a page shows but does not spell out: scans, pictures of text, and fonts without a map."""

import re
from collections import defaultdict
from statistics import median

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from triton_rag.documents.readers import ocr
from triton_rag.documents.readers.pdf.geometry import Box, PlacedWord, Upright, around
from triton_rag.documents.readers.pdf.objects import PATH, PICTURE, TEXT, Item, render
from triton_rag.documents.readers.pdf.words import PageWords
from triton_rag.settings.documents import DocumentSettings

_DOTS_A_POINT = 200 / 72
# Of the page's area.
_LARGE_PICTURE = 0.1
# With more paths, a page that has little or no text may have letters that are drawn as outlines.
_MAX_ORNAMENTS = 20
_MAX_STAMP_LETTERS = 200
_NO_LETTER = re.compile("[\x01-\x1f\ue000-\uf8ff\ufffd]")
_SPELT = re.compile(r"\W*(?:[A-Z]?[a-z]*[aeiouy][a-z]*|[\d.,]*\d)\W*")


def broken_fonts(text: PageWords, words: list[PlacedWord]) -> set[bytes]:
    """The fonts whose letters come out as a cipher. One that only sets single signs does not count."""
    by_font: defaultdict[bytes, list[PlacedWord]] = defaultdict(list)
    for word in words:
        if word.style:
            by_font[word.style.font].append(word)
    broken = set()
    for font, every in by_font.items():
        own = [word for word in every if len(word.text) > 3]
        if 4 * len(own) < len(every) or len({letter for word in own[:20] for letter in word.text}) < 6:
            continue
        sample = own[:: len(own) // 20 + 1]
        # Without a map, the codes are often those of ASCII all the same.
        is_cipher = text.lacks_map(own[0]) and 2 * sum(
            bool(_SPELT.fullmatch(word.text)) for word in sample
        ) < len(sample)
        if is_cipher or 2 * sum(len(_NO_LETTER.findall(word.text)) > 2 for word in sample) > len(sample):
            broken.add(font)
    return broken


def unspelt_area(
    page: pdfium.PdfPage,
    upright: Upright,
    items: list[Item],
    words: list[PlacedWord],
    cipher: list[PlacedWord],
) -> Box | None:
    """The part of a page that OCR has to read, if any."""
    whole = upright.box(*page.get_bbox())
    pictures = [item.box(upright).within(whole) for item in items if item.kind == PICTURE]
    paths = [item.handle for item in items if item.kind == PATH]
    if not words:
        return whole if cipher or pictures or len(paths) > _MAX_ORNAMENTS else None
    least = _LARGE_PICTURE * whole.width * whole.height
    # A scanner may save its picture in strips.
    wide = [box for box in pictures if box.width > whole.width / 4 and box.height > 0]
    unread = [box for box in wide if not _has_text(box, words)]
    is_bare = sum(len(word.text) for word in words) < _MAX_STAMP_LETTERS
    # Letters have more curves than the dots and facets of a figure.
    if is_bare and sum(raw.FPDFPath_CountSegments(path) > 20 for path in paths) > _MAX_STAMP_LETTERS:
        unread.append(whole)
    parts = [word.box.inset(-word.size) for word in cipher]
    if sum(box.width * box.height for box in unread) > least:
        area, texts = around(unread), [item for item in items if item.kind == TEXT]
        dots = render(page, upright, area, _scale(area) / 2, texts, grey=True)
        if ocr.looks_like_print(dots, is_page=area.width * area.height > whole.width * whole.height / 2):
            parts.append(area)
    return around(parts).within(whole) if parts else None


def _has_text(picture: Box, words: list[PlacedWord]) -> bool:
    """Whether a picture has a layer of text, or is the ground of more than a stamp."""
    over = [word for word in words if picture.holds(*word.centre)]
    middle = picture.inset(min(picture.width, picture.height) / 8)
    return (
        any(word.style and not word.style.colour[3] for word in over)
        or sum(len(word.text) for word in over if middle.holds(*word.centre)) > _MAX_STAMP_LETTERS
    )


def read_area(
    page: pdfium.PdfPage, upright: Upright, area: Box, left_out: list[Item], settings: DocumentSettings
) -> tuple[list[PlacedWord], bool]:
    """Each phrase as one word, and whether all could be read."""
    scale = _scale(area)
    phrases, is_whole = ocr.recognize(render(page, upright, area, scale, left_out, grey=True), settings)
    usual = median([phrase.height for phrase in phrases] or [0])
    words = []
    for text, left, right, middle, height in phrases:
        # The height of a phrase depends on its letters, so only a great difference means other type.
        size = round(0.75 * (height if height > 1.5 * usual and len(text) > 3 else usual) / scale, 1)
        left, right = area.left + left / scale + 0.15 * size, area.left + right / scale - 0.15 * size
        words.append(
            PlacedWord(
                text, left, max(left, right), area.top + middle / scale + 0.3 * size, size, False, True
            )
        )
    return words, is_whole


def _scale(area: Box) -> float:
    return min(_DOTS_A_POINT, ocr.MAX_SIDE / max(area.width, area.height))

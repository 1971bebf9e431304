"""Finds the text that a page holds but does not show: cropped, covered, or in the colour of its ground.

Geometry only raises a suspicion, since a highlighter covers words too. It is settled by rendering the place
with and without the text.
"""

import ctypes
import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from triton_rag.documents.readers.pdf import quick
from triton_rag.documents.readers.pdf.drawings import MAX_PATHS, is_area
from triton_rag.documents.readers.pdf.geometry import Box, PlacedWord, Upright, around
from triton_rag.documents.readers.pdf.objects import (
    PATH,
    PICTURE,
    TEXT,
    Colour,
    Item,
    annotations,
    fill_colour,
    render,
)
from triton_rag.documents.readers.pdf.words import PageWords

_PAPER = (255, 255, 255, 255)
# Of 255. A smaller difference cannot be read.
_FAINT = 12
_MAX_DOTS = 3000
# With more, a path is the outline of letters and no patch.
_MAX_PATCH_SEGMENTS = 12
_NO_COVERS = (raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_UNDERLINE, raw.FPDF_ANNOT_STRIKEOUT)


class _Paint(NamedTuple):
    # Its place among the page's items.
    order: int
    box: Box
    # None for a picture or an annotation.
    colour: Colour | None = None
    is_outline: bool = False
    is_scan: bool = False


class _Suspect(NamedTuple):
    word: PlacedWord
    order: int
    cover: _Paint
    # True if it only spells out what a scan shows.
    is_layer: bool


class Hidden(NamedTuple):
    # PDFium's numbers for them.
    letters: set[int]
    # The text that is written over them.
    corrections: list[Item]


def find_hidden(page: pdfium.PdfPage, items: list[Item], text: PageWords, words: list[PlacedWord]) -> Hidden:
    upright, whole = text.upright, text.upright.box(*page.get_bbox())
    cropped = [word for word in words if not whole.holds(*word.centre)]
    letters = {index for word in cropped for index in word.letters}
    paints = list(_paints(page, items, upright, text.has_invisible))
    suspects = list(
        _suspects(items, paints, text, [word for word in words if word.letters.start not in letters], whole)
    )
    if not suspects:
        return Hidden(letters, [])
    area = around([suspect.word.box for suspect in suspects]).within(whole)
    scale = min(2, _MAX_DOTS / max(area.width, area.height, 1))
    # A copy that PDFium does not read, since it lies on the same letters, may be the one that shows.
    innocent = text.addresses(words) - text.addresses(suspect.word for suspect in suspects)
    others = [item for item in items if item.kind == TEXT and bytes(item.handle) in innocent]
    every = [item for item in items if item.kind == TEXT] + [
        items[paint.order] for paint in paints if paint.is_scan
    ]
    shown, bare = (render(page, upright, area, scale, off).astype(np.int16) for off in (others, every))
    seen = np.abs(shown - bare).max(axis=2) > _FAINT
    covers = set()
    for word, order, cover, is_layer in suspects:
        for index, letter in zip(word.letters, text.letter_boxes(word), strict=True):
            # The edge of a patch is blurred, and the letters of a scan lie only roughly under its layer's.
            box = (word.box if is_layer else letter).within(cover.box.inset(0.8))
            if box.width > 0 and box.height > 0 and cover.box.holds(*letter.centre):
                top, bottom = (max(0, int((y - area.top) * scale)) for y in (box.top, box.bottom))
                left, right = (max(0, int((x - area.left) * scale)) for x in (box.left, box.right))
                if (dots := seen[top : bottom + 1, left : right + 1]).size and not dots.any():
                    letters.add(index)
                    covers |= {cover} if cover.order > order else set()
    first = min((cover.order for cover in covers), default=len(items))
    later = (
        (order, item, item.box(upright))
        for order, item in enumerate(items[first:], first)
        if item.kind == TEXT
    )
    return Hidden(
        letters,
        [
            item
            for order, item, box in later
            if any(c.order < order and c.box.touches(box.inset(1)) for c in covers)
        ],
    )


def _paints(page: pdfium.PdfPage, items: list[Item], upright: Upright, has_layer: bool) -> Iterator[_Paint]:
    pictures = {order: item.box(upright) for order, item in enumerate(items) if item.kind == PICTURE}
    is_scan = has_layer or 2 * sum(box.width * box.height for box in pictures.values()) > math.prod(
        page.get_size()
    )
    yield from (_Paint(order, box, is_scan=is_scan) for order, box in pictures.items())
    fill, stroked, width = ctypes.c_int(), ctypes.c_int(), ctypes.c_float()
    for order, item in [each for each in enumerate(items) if each[1].kind == PATH][-MAX_PATHS:]:
        if is_area(box := item.box(upright)):
            quick.draw_mode(item.handle, ctypes.byref(fill), ctypes.byref(stroked))
            is_outline = has_layer and raw.FPDFPath_CountSegments(item.handle) > _MAX_PATCH_SEGMENTS
            if fill.value and (colour := fill_colour(item.handle))[3] > 200:
                yield _Paint(order, box, colour, is_outline)
            elif stroked.value and raw.FPDFPageObj_GetStrokeWidth(item.handle, width) and width.value > 4:
                yield _Paint(order, box)
    yield from (
        _Paint(len(items), each.box) for each in annotations(page, upright) if each.kind not in _NO_COVERS
    )


def _suspects(
    items: list[Item], paints: list[_Paint], text: PageWords, words: list[PlacedWord], whole: Box
) -> Iterator[_Suspect]:
    orders = cache(
        lambda: {bytes(item.handle): order for order, item in enumerate(items) if item.kind == TEXT}
    )
    first_text = next((order for order, item in enumerate(items) if item.kind == TEXT), 0)
    # Pale grounds that lie under all the text neither cover it nor hide dark letters.
    is_pale = all(p.order < first_text and p.colour and min(p.colour) > 200 for p in paints)
    words = sorted(words, key=lambda word: word.centre[1])
    middles = [word.centre[1] for word in words]
    touching: defaultdict[int, list[_Paint]] = defaultdict(list)
    for paint in sorted(paints, key=lambda paint: paint.order):
        left, top, right, bottom = paint.box
        for word in words[bisect(middles, top) : bisect(middles, bottom)]:
            if word.left + 1 < right and left < word.right - 1:
                touching[word.letters.start].append(paint)
    for word in words:
        style, near = word.style, touching.get(word.letters.start, ())
        if not style or (
            (is_pale or not near) and style.colour[3] and min(style.colour[:3]) < 180 and not style.is_clipped
        ):
            continue
        if (order := orders().get(style.address)) is None:
            continue
        is_invisible = not style.colour[3]
        spelt = [
            p.order
            for p in near
            if (p.is_scan and p.order > order) or ((p.is_scan or p.is_outline) and is_invisible)
        ]
        is_layer, shown = bool(spelt), max(spelt, default=order)
        covers = [paint for paint in near if paint.order > shown and not (paint.is_scan or paint.is_outline)]
        ground = next((paint.colour for paint in reversed(near) if paint.order < order), _PAPER)
        blends = ground and max(abs(a - b) for a, b in zip(ground[:3], style.colour, strict=False)) <= _FAINT
        if not is_layer and (
            blends
            or is_invisible
            or (style.is_clipped and _is_clipped_away(items[order], word, text.upright))
        ):
            covers.append(_Paint(-1, whole))
        yield from (_Suspect(word, order, cover, is_layer) for cover in covers)


def _is_clipped_away(item: Item, word: PlacedWord, upright: Upright) -> bool:
    """Only whole words count: a cell that cuts a number short must not make another number of it."""
    clip, x, y = raw.FPDFPageObj_GetClipPath(item.handle), ctypes.c_float(), ctypes.c_float()
    for path in range(raw.FPDFClipPath_CountPaths(clip)):
        points = []
        for index in range(count := min(raw.FPDFClipPath_CountPathSegments(clip, path), _MAX_PATCH_SEGMENTS)):
            raw.FPDFPathSegment_GetPoint(raw.FPDFClipPath_GetPathSegment(clip, path, index), x, y)
            points.append(Box(x.value, y.value, x.value, y.value))
        if 0 < count < _MAX_PATCH_SEGMENTS and not item.placed(around(points), upright).touches(
            word.box.inset(1)
        ):
            return True
    return False

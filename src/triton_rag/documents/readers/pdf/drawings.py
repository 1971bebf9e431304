"""Gets a page's rules and links from PDFium, and marks the words that they strike out or cover."""

import ctypes
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise, starmap
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from triton_rag.documents.readers.pdf import quick
from triton_rag.documents.readers.pdf.geometry import Box, PlacedWord, Rule, Rules, Upright
from triton_rag.documents.readers.pdf.objects import PATH, Colour, Item, annotations, fill_colour, matrix_of

# Strokes that are this close count as one.
TOLERANCE = 2.5
_MAX_THICKNESS = 3.5
# Maps and charts have far more of these than any table.
MAX_PATHS = 6000
_WHOLE_AMOUNT = re.compile(r"[$€£]?\d{1,3}(?:,\d{3})+(?:\.\d+)?")


def find_rules(page: pdfium.PdfPage, items: list[Item], upright: Upright) -> Rules:
    horizontal, vertical, shade_edges = [], [], []
    paths = islice((item for item in items if item.kind == PATH), MAX_PATHS)
    strokes = (stroke for path in paths for stroke in _strokes(path))
    boxes = [(upright.box(*stroke), tint) for stroke, tint in islice(strokes, 4 * MAX_PATHS)]
    # A narrow cell of a shaded row is no rule.
    shades = {tint for box, tint in boxes if tint and is_area(box)}
    for box, tint in boxes:
        left, top, right, bottom = box
        if is_area(box) or (tint in shades and bottom - top > right - left):
            shade_edges += [Rule(top, left, right), Rule(bottom, left, right)]
        elif right - left > max(bottom - top, TOLERANCE):
            horizontal.append(Rule((top + bottom) / 2, left, right))
        elif bottom - top > TOLERANCE:
            vertical.append(Rule((left + right) / 2, top, bottom))
    for left, top, right, bottom in _struck_by_comments(page, upright):
        horizontal.append(Rule((top + bottom) / 2, left, right))
    return Rules(_joined(horizontal), _joined(vertical), _joined(shade_edges))


def is_area(box: Box) -> bool:
    return min(box.width, box.height) > _MAX_THICKNESS


def strikes_part(rules: Sequence[Rule], word: PlacedWord) -> bool:
    """Whether a rule starts or ends in mid-word."""
    if not (through := _through(rules, word)):
        return False
    inner_left, inner_right = word.left + 0.2 * word.size, word.right - 0.2 * word.size
    return any(inner_left < x < inner_right for rule in through for x in (rule.start, rule.end))


def mark_struck(words: list[PlacedWord], rules: Sequence[Rule]) -> None:
    """A rule strikes words out only if it starts and ends with them. A chart's grid lines do not."""
    crossed = defaultdict(list)
    for word in words:
        for rule in _through(rules, word):
            if rule.start < word.centre[0] < rule.end and not word.askew:
                crossed[rule].append(word)
    for rule, under in crossed.items():
        slack = 0.7 * under[0].size
        starts_here = min(word.left for word in under) - rule.start < slack
        if starts_here and rule.end - max(word.right for word in under) < slack:
            for word in under:
                word.struck = True


def mark_fenced(words: list[PlacedWord], rules: Sequence[Rule]) -> None:
    """Words in different cells may stand close: with a rule between them, or both whole amounts."""
    for before, word in pairwise(words):
        if before.text[-1].isdigit() and word.left > before.right + 1:
            between = rules[bisect_left(rules, (before.right - 1,)) : bisect_left(rules, (word.left + 1,))]
            are_amounts = _WHOLE_AMOUNT.fullmatch(before.text) and _WHOLE_AMOUNT.fullmatch(word.text)
            word.fenced = bool(are_amounts) or any(rule.start < word.centre[1] < rule.end for rule in between)


def mark_links(words: list[PlacedWord], page: pdfium.PdfPage, upright: Upright) -> None:
    position, link, rect = ctypes.c_int(), raw.FPDF_LINK(), raw.FS_RECTF()
    while raw.FPDFLink_Enumerate(page.raw, position, link):
        action = raw.FPDFLink_GetAction(link)
        if not action or raw.FPDFAction_GetType(action) != raw.PDFACTION_URI:
            continue
        address = ctypes.create_string_buffer(raw.FPDFAction_GetURIPath(page.pdf.raw, action, None, 0) + 1)
        raw.FPDFAction_GetURIPath(page.pdf.raw, action, address, len(address))
        raw.FPDFLink_GetAnnotRect(link, rect)
        box = upright.box(rect.left, rect.top, rect.right, rect.bottom)
        for word in words:
            if box.left < word.right and word.left < box.right and box.holds(*word.centre):
                word.link = address.value.decode(errors="replace")


def _through(rules: Sequence[Rule], word: PlacedWord) -> Sequence[Rule]:
    """The rules at the height of a word's small letters."""
    if not rules:
        return rules
    high, low = (word.baseline - 0.5 * word.size,), (word.baseline - 0.15 * word.size,)
    return rules[bisect_left(rules, high) : bisect_left(rules, low)]


def _strokes(path: Item) -> Iterator[tuple[Box, Colour | None]]:
    """The straight parts of a path: its stroked edges, and its filled rectangles, with their tint if pale."""
    fill, stroked = ctypes.c_int(), ctypes.c_int()
    quick.draw_mode(path.handle, ctypes.byref(fill), ctypes.byref(stroked))
    matrix = None
    for points in _outlines(path.handle):
        matrix = matrix or matrix_of(path)
        points = list(starmap(matrix.on_point, points))
        xs, ys = zip(*points, strict=True)
        is_rectangle = len(set(xs)) == len(set(ys)) == 2 and len(points) > 3 and not stroked
        if is_rectangle or min(max(xs) - min(xs), max(ys) - min(ys)) <= _MAX_THICKNESS:
            yield Box(min(xs), min(ys), max(xs), max(ys)), _tint(path) if is_rectangle else None
        elif stroked:
            for (x0, y0), (x1, y1) in pairwise(points):
                if abs(x0 - x1) < 1 or abs(y0 - y1) < 1:
                    yield Box(x0, y0, x1, y1), None


def _tint(path: Item) -> Colour | None:
    colour = fill_colour(path.handle)[:3]
    return colour if 160 < min(colour) < 255 else None


def _outlines(path: Any) -> Iterator[list[tuple[float, float]]]:
    """The corners of each part of a path, up to its first curve."""
    x, y = ctypes.c_float(), ctypes.c_float()
    to_x, to_y = ctypes.byref(x), ctypes.byref(y)
    points: list[tuple[float, float]] = []
    for index in range(min(quick.count_segments(path), MAX_PATHS)):
        segment = quick.segment(path, index)
        kind = quick.segment_kind(segment)
        if kind == raw.FPDF_SEGMENT_BEZIERTO:
            return
        if kind == raw.FPDF_SEGMENT_MOVETO and points:
            yield points
            points = []
        quick.segment_point(segment, to_x, to_y)
        points.append((x.value, y.value))
    if points:
        yield points


def _struck_by_comments(page: pdfium.PdfPage, upright: Upright) -> Iterator[Box]:
    quad = raw.FS_QUADPOINTSF()
    for comment in (
        each.handle for each in annotations(page, upright) if each.kind == raw.FPDF_ANNOT_STRIKEOUT
    ):
        for number in range(raw.FPDFAnnot_CountAttachmentPoints(comment)):
            raw.FPDFAnnot_GetAttachmentPoints(comment, number, quad)
            xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
            yield upright.box(min(xs), min(ys), max(xs), max(ys))


def _joined(rules: Iterable[Rule]) -> list[Rule]:
    """Programs draw a table's border a cell at a time. This makes one rule of the pieces."""
    level: list[Rule] = []
    for rule in sorted(rules):
        level.append(rule._replace(at=level[-1].at) if level and rule.at - level[-1].at < 1 else rule)
    joined: list[Rule] = []
    for rule in sorted(level):
        if joined and rule.at == joined[-1].at and rule.start <= joined[-1].end + TOLERANCE:
            joined[-1] = joined[-1]._replace(end=max(rule.end, joined[-1].end))
        else:
            joined.append(rule)
    return joined

"""Lists what a page draws and what is laid over it, and renders it with some of that left out."""

import ctypes
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from triton_rag.documents.readers.pdf import quick
from triton_rag.documents.readers.pdf.geometry import Box, Upright

TEXT, PATH, PICTURE = raw.FPDF_PAGEOBJ_TEXT, raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_IMAGE
_MAX_FORM_DEPTH = 8
_NOT_SHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW

# Red, green, blue and opacity.
Colour = tuple[int, ...]
INK, NO_INK = (0, 0, 0, 255), (0, 0, 0, 0)
# PDFium, which only one thread may use, writes its answers into these.
_CHANNELS = [ctypes.c_uint() for _ in "rgba"]
_SIDES = [ctypes.c_float() for _ in range(4)]
_TO_CHANNELS, _TO_SIDES = tuple(map(ctypes.byref, _CHANNELS)), tuple(map(ctypes.byref, _SIDES))


class Item(NamedTuple):
    """One of PDFium's page objects."""

    handle: Any
    kind: int
    # Of the forms that it lies in, if any.
    matrix: pdfium.PdfMatrix | None

    def box(self, upright: Upright) -> Box:
        quick.bounds(self.handle, *_TO_SIDES)
        return self.placed([side.value for side in _SIDES], upright)

    def placed(self, corners: Iterable[float], upright: Upright) -> Box:
        return upright.box(*(self.matrix.on_rect(*corners) if self.matrix else corners))


class Annotation(NamedTuple):
    handle: Any
    kind: int
    box: Box
    is_shown: bool


def page_items(page: pdfium.PdfPage) -> list[Item]:
    """In the order in which they are drawn."""
    return list(_items(page.raw, raw.FPDFPage_CountObjects, quick.page_object, None, 0))


def _items(parent: Any, count: Any, get: Any, matrix: pdfium.PdfMatrix | None, depth: int) -> Iterator[Item]:
    for index in range(count(parent)):
        handle = get(parent, index)
        item = Item(handle, quick.kind(handle), matrix)
        if item.kind != raw.FPDF_PAGEOBJ_FORM:
            yield item
        elif depth < _MAX_FORM_DEPTH:
            yield from _items(
                handle, raw.FPDFFormObj_CountObjects, quick.form_object, matrix_of(item), depth + 1
            )


def matrix_of(item: Item) -> pdfium.PdfMatrix:
    own = raw.FS_MATRIX()
    quick.matrix(item.handle, ctypes.byref(own))
    matrix = pdfium.PdfMatrix.from_raw(own)
    return matrix.multiply(item.matrix) if item.matrix else matrix


def fill_colour(handle: Any) -> Colour:
    red, green, blue, opacity = _CHANNELS
    if not quick.fill_colour(handle, *_TO_CHANNELS):
        return INK
    return red.value, green.value, blue.value, opacity.value


def annotations(page: pdfium.PdfPage, upright: Upright) -> Iterator[Annotation]:
    """Each handle is open until the next one comes."""
    rect = raw.FS_RECTF()
    for index in range(raw.FPDFPage_GetAnnotCount(page.raw)):
        handle = raw.FPDFPage_GetAnnot(page.raw, index)
        try:
            if (kind := raw.FPDFAnnot_GetSubtype(handle)) != raw.FPDF_ANNOT_LINK and raw.FPDFAnnot_GetRect(
                handle, rect
            ):
                box = upright.box(rect.left, rect.top, rect.right, rect.bottom)
                yield Annotation(handle, kind, box, not raw.FPDFAnnot_GetFlags(handle) & _NOT_SHOWN)
        finally:
            raw.FPDFPage_CloseAnnot(handle)


@contextmanager
def without(items: list[Item]) -> Iterator[None]:
    """PDFium neither draws nor reads these inside the `with`."""
    active = ctypes.c_int()
    off = [item for item in items if raw.FPDFPageObj_GetIsActive(item.handle, active) and active.value]
    for item in off:
        raw.FPDFPageObj_SetIsActive(item.handle, False)
    try:
        yield
    finally:
        for item in off:
            raw.FPDFPageObj_SetIsActive(item.handle, True)


def render(
    page: pdfium.PdfPage,
    upright: Upright,
    area: Box,
    scale: float,
    left_out: list[Item],
    *,
    grey: bool = False,
) -> Any:
    """The dots of a part of the page, the way up that its text is."""
    whole = upright.box(*page.get_bbox())
    margins = (
        area.left - whole.left,
        whole.bottom - area.bottom,
        whole.right - area.right,
        area.top - whole.top,
    )
    with without(left_out):
        bitmap = page.render(
            scale,
            (upright.degrees - page.get_rotation()) % 360,
            [max(0, margin - 1 / scale) for margin in margins],
            grayscale=grey,
        )
    return bitmap.to_numpy().copy()

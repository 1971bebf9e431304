"""The calls that are made for each word or path, without the checks of their arguments.

ctypes takes longer over those than PDFium over its answer. Pass handles, `int` indexes and `byref` only.
"""

import ctypes
from typing import Any

import pypdfium2.raw as raw


def _unchecked(checked: Any) -> Any:
    function: Any = ctypes.cast(checked, ctypes.PYFUNCTYPE(checked.restype))
    function.argtypes = None
    return function


page_object = _unchecked(raw.FPDFPage_GetObject)
form_object = _unchecked(raw.FPDFFormObj_GetObject)
kind = _unchecked(raw.FPDFPageObj_GetType)
bounds = _unchecked(raw.FPDFPageObj_GetBounds)
matrix = _unchecked(raw.FPDFPageObj_GetMatrix)
fill_colour = _unchecked(raw.FPDFPageObj_GetFillColor)
clip = _unchecked(raw.FPDFPageObj_GetClipPath)
count_clip_paths = _unchecked(raw.FPDFClipPath_CountPaths)

draw_mode = _unchecked(raw.FPDFPath_GetDrawMode)
count_segments = _unchecked(raw.FPDFPath_CountSegments)
segment = _unchecked(raw.FPDFPath_GetPathSegment)
segment_kind = _unchecked(raw.FPDFPathSegment_GetType)
segment_point = _unchecked(raw.FPDFPathSegment_GetPoint)

render_mode = _unchecked(raw.FPDFTextObj_GetTextRenderMode)
letter_object = _unchecked(raw.FPDFText_GetTextObject)
letter_box = _unchecked(raw.FPDFText_GetLooseCharBox)
letter_matrix = _unchecked(raw.FPDFText_GetMatrix)
letter_origin = _unchecked(raw.FPDFText_GetCharOrigin)
letter_font = _unchecked(raw.FPDFText_GetFontInfo)
letter_size = _unchecked(raw.FPDFText_GetFontSize)

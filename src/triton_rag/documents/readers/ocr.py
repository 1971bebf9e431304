"""Reads the text in a picture of a page. Needs the `ocr` extra, whose wheel holds the models."""

from functools import cache
from typing import Any

from triton_rag.documents.model import UnreadableFile

_DOTS_A_POINT = 200 / 72
_MAX_SIDE_DOTS = 2400


@cache
def _engine() -> Any:
    try:
        from rapidocr import RapidOCR
    except ModuleNotFoundError as error:
        raise UnreadableFile(f"no text: OCR needs {error.name}; install triton-rag[ocr]") from None

    return RapidOCR(params={"Global.log_level": "critical"})


def recognize(page: Any) -> str:
    """The text of a PDF page, in lines."""
    picture = page.render(scale=min(_DOTS_A_POINT, _MAX_SIDE_DOTS / max(page.get_size()))).to_numpy()
    result = _engine()(picture)
    if not result.txts:
        return ""
    text, line_bottom = "", 0.0
    for corners, words in zip(result.boxes, result.txts, strict=True):
        top, bottom = corners[:, 1].min(), corners[:, 1].max()
        gap = (top - line_bottom) / (bottom - top)
        text += (" " if gap < -0.5 else "\n" if gap < 0.6 else "\n\n") + words
        line_bottom = bottom
    return text.strip()

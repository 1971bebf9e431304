"""Gives each table of figures the scale that the text above it states, such as `(in millions)`."""

import re
from collections.abc import Sequence

from triton_rag.documents.readers.pdf.page import Page
from triton_rag.documents.readers.pdf.paragraphs import Paragraph
from triton_rag.documents.tables.cells import numeric_columns

_IN_BRACKETS = re.compile(r"\((?=[^()]{0,160}\))[^()]*\b(?:thousands|millions|billions)\b[^()]*\)", re.I)
_ALONE = re.compile(r".{0,40}\bin (?:[A-Z]{3} |[$€£] ?)?(?:thousands|millions|billions)\b.{0,60}", re.I)
_MAX_CAPTION_CHARS = 80


def note_scales(pages: Sequence[Page]) -> None:
    """A scale holds until a sentence, or any line after a table. A running one holds for its page."""
    scale = ""
    for page in pages:
        running = next(filter(None, map(_scale, [*page.header, *page.footer])), "")
        after_table = True
        for block in page.blocks:
            if isinstance(block, Paragraph):
                is_caption = len(block.text) <= _MAX_CAPTION_CHARS and not block.text.endswith((".", ":"))
                scale = _scale(block.text) or (scale if is_caption and not after_table else "")
            elif numeric_columns(block.rows) and not any(
                _scale(c) for row in block.rows[:4] for c in row if c
            ):
                block.scale = scale or running
            after_table = not isinstance(block, Paragraph)


def _scale(text: str) -> str:
    if "ions" not in (lower := text.lower()) and "thousands" not in lower:
        return ""
    found = _IN_BRACKETS.findall(text[-400:]) or [text] * bool(_ALONE.fullmatch(text))
    return " ".join(found[-1].split()) if found else ""

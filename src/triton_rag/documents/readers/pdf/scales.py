"""Gives each table of figures the scale that the text above it states, such as `(in millions)`."""

import re
from collections.abc import Sequence
from itertools import takewhile

from triton_rag.documents.passages.blocks import may_be_title
from triton_rag.documents.readers.pdf.page import Page, PagePart
from triton_rag.documents.readers.pdf.paragraphs import Paragraph
from triton_rag.documents.tables.cells import numeric_columns, plain

_IN_BRACKETS = re.compile(r"\((?=[^()]{0,160}\))[^()]*\b(?:thousands|millions|billions)\b[^()]*\)", re.I)
_ALONE = re.compile(r".{0,40}\bin (?:[A-Z]{3} |[$€£] ?)?(?:thousands|millions|billions)\b.{0,60}[^.]", re.I)
_MAX_CAPTION_CHARS = 80


def repeat_scales(pages: Sequence[Page]) -> None:
    """Writes it just above the table, unless a title there has it.

    A scale holds until a sentence, or any line after a table. A running one holds for its page.
    """
    scale = ""
    for page in pages:
        running = next(filter(None, map(_scale, [*page.header, *page.footer])), "")
        blocks: list[PagePart] = []
        for block in page.blocks:
            above = list(takewhile(lambda other: isinstance(other, Paragraph), reversed(blocks[-3:])))
            if isinstance(block, Paragraph):
                is_caption = len(block.text) <= _MAX_CAPTION_CHARS and not block.text.endswith((".", ":"))
                scale = _scale(block.text) or (scale if is_caption and above else "")
            elif (
                (scale or running)
                and numeric_columns(block.rows)
                and not (block.earlier and block.surely_continues)
            ):
                titles = takewhile(
                    may_be_title, (other.text for other in above[:2] if isinstance(other, Paragraph))
                )
                if not any(map(_scale, [*titles, *map(plain, block.rows[:4])])):
                    blocks.append(Paragraph(scale or running, size=0, bold=False))
            blocks.append(block)
        page.blocks[:] = blocks


def _scale(text: str) -> str:
    if "ions" not in (lower := text.lower()) and "thousands" not in lower:
        return ""
    found = _IN_BRACKETS.findall(text[-400:]) or [text] * bool(_ALONE.fullmatch(text))
    return " ".join(found[-1].split()) if found else ""

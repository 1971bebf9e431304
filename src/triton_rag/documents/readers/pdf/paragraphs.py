"""Groups lines into paragraphs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from triton_rag.documents.readers.pdf.extent import LABEL
from triton_rag.documents.readers.pdf.lines import Line, is_initial, text_of

_FINISHED = re.compile(r"""[.!?:…؟。！？]["'”’»)\]]*(?:\^\S+|\[\d+\])?$""")
_MID_SENTENCE = re.compile(r"(?!\d{1,2}[.)]\s)[\w$€£(]")
_ASIDE = re.compile(r"\(.*\)")
LABELLED = re.compile(LABEL)


@dataclass
class Paragraph:
    text: str
    size: float
    bold: bool
    # Whether its last line is as long as a full one, so that the text did not end there by choice.
    fills_last_line: bool = False
    bottom: float = 0


def is_finished(text: str) -> bool:
    return bool(_FINISHED.search(text[-40:]))


def usual_step(lines: Sequence[Line]) -> float:
    """The distance between lines. Below the median, since half the lines of a page may start a paragraph."""
    steps = sorted(step for a, b in pairwise(lines) if (step := b.baseline - a.baseline) > 0.8 * b.size)
    return steps[(len(steps) - 1) // 3] if steps else 0


def paragraphs_of(lines: Sequence[Line], step: float) -> list[Paragraph]:
    groups: list[list[Line]] = []
    for line in lines:
        if groups and not _starts_paragraph(groups[-1], line, step):
            groups[-1].append(line)
        else:
            groups.append([line])
    return [_paragraph(group) for group in groups]


def _paragraph(lines: list[Line]) -> Paragraph:
    last = lines[-1]
    is_full = last.right - last.left > max(
        20 * last.size, 0.85 * max(line.right - line.left for line in lines)
    )
    return Paragraph(text_of(lines), last.size, all(line.bold for line in lines), is_full, last.bottom)


def _starts_paragraph(before: list[Line], line: Line, usual: float) -> bool:
    above = before[-1]
    if line.askew or above.askew:
        return True
    if is_initial(above, line):
        return False
    if not 0.89 < line.size / above.size < 1.12:
        return True
    if above.bold and (_ASIDE.fullmatch(line.text) or LABELLED.match(line.text)):
        return True  # Neither is part of the heading above.
    if (
        above.words[0].text.isupper()
        and LABELLED.match(above.text)
        and above.text.isupper()
        and not line.text.isupper()
    ):
        return True
    step = line.baseline - above.baseline
    ends_early = above.right < line.right - 1.2 * line.size
    if step < -line.size:  # The top of the next column.
        is_beside = above.right < line.left or line.right < above.left
        goes_on = is_beside and _MID_SENTENCE.match(line.text) and not is_finished(above.text)
        return line.bold != above.bold or not goes_on
    if line.bold != above.bold:
        after_heading = above.bold and all(other.bold for other in before) and not line.text[:1].islower()
        if after_heading or (line.bold and is_finished(above.text)):
            return True
    indented = 0.8 < (line.left - above.left) / line.size < 4.5 and not line.words[0].text[0].islower()
    return step > min(max(1.3 * usual, 1.4 * line.size), 2.8 * line.size) or (indented and ends_early)

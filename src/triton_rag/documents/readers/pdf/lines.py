"""Groups words into lines, and writes their text with its superscripts, links and struck words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from triton_rag.documents.inline import Run, Shift, join_runs
from triton_rag.documents.readers.pdf.geometry import PlacedWord
from triton_rag.documents.readers.pdf.right_to_left import RIGHT_TO_LEFT, reading_order
from triton_rag.documents.readers.pdf.words import BROKEN_WORD_MARK
from triton_rag.documents.tables.cells import Prominent

_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_CURRENCY = re.compile("[$€£¥₹₩]")
_AMOUNT = re.compile(r"[-−(]?\d|[-–—]$")
_STRAY = re.compile(r"(?:\(?\d{1,2}\)?,?|\([a-z]\)|[*†‡®™]){1,4}|[-−]?\d[\d,.]*")
# Bounds the work on a map with thousands of labels.
_MAX_HOSTS = 300
# These three are in units of the font size.
_SPACE = 0.14
_COLUMN_GAP = 0.8
_SAME_LINE = 0.6


class Line:
    """Words side by side: a whole line, or the part of one that lies in a table's cell."""

    def __init__(self, words: Sequence[PlacedWord]) -> None:
        self.words = words
        self.left = min(word.left for word in words)
        self.right = max(word.right for word in words)
        # The middle one by size, so that neither a footnote mark nor a large initial counts.
        usual = sorted(words, key=lambda word: word.size)[len(words) // 2]
        self.size, self.baseline, self.askew = usual.size, usual.baseline, usual.askew
        self.top, self.bottom = self.baseline - 0.8 * self.size, self.baseline + 0.2 * self.size

    @cached_property
    def bold(self) -> bool:
        lettered = [word for word in self.words if word.text[0].isalnum() and word.size >= self.size]
        return all(word.bold for word in lettered or self.words)

    @cached_property
    def text(self) -> str:
        return text_of([self])

    @cached_property
    def cells(self) -> list["Line"]:
        """The parts that stand too far apart to be words of one sentence."""
        words = sorted(self.words, key=lambda word: word.left)
        starts, reach = [0], words[0].right
        for number, word in enumerate(words[1:], 1):
            is_apart = word.fenced or word.left - reach > _COLUMN_GAP * self.size
            reach = max(reach, word.right)
            if is_apart and not self._is_signed(words, number, starts[-1]):
                starts.append(number)
            elif is_apart and starts[-1] < number - 1:
                starts.append(number - 1)
        if len(starts) == 1 or self.askew:
            return [self]
        order = {id(word): number for number, word in enumerate(self.words)}
        parts = (words[start:stop] for start, stop in pairwise([*starts, len(words)]))
        return [Line(sorted(part, key=lambda word: order[id(word)])) for part in parts]

    def _is_signed(self, words: list[PlacedWord], number: int, cell_start: int) -> bool:
        """Accounts put "$" at the left edge of its amount's cell, which may be close to the cell before."""
        sign = words[number - 1]
        if len(sign.text) > 1 or not (_CURRENCY.match(sign.text) and _AMOUNT.match(words[number].text)):
            return False
        ends_before = cell_start == number - 1 or words[number - 2].text.endswith(("%", ")"))
        return ends_before or _CURRENCY.fullmatch(words[cell_start].text) is not None


def lines_of(words: Iterable[PlacedWord]) -> list[Line]:
    """Keeps the order of the file, which nearly always is the reading order."""
    groups: list[list[PlacedWord]] = []
    anchor = None
    for word in words:
        if anchor and _continues(anchor, groups[-1][-1], word):
            groups[-1].append(word)
            anchor = word if word.size >= anchor.size and abs(word.left - anchor.right) > 0.5 else anchor
        else:
            groups.append([word])
            anchor = word
    return _top_first(_rejoined([Line(group) for group in groups]))


def _rejoined(lines: list[Line]) -> list[Line]:
    """Puts a footnote mark or a row's figure that was drawn late into the line where it stands."""
    kept: list[Line] = []
    for line in lines:
        is_stray = len(kept) < _MAX_HOSTS and all(_STRAY.fullmatch(word.text) for word in line.words)
        hosts = (n for n, host in enumerate(kept) if _belongs(line, host)) if is_stray else iter(())
        if (number := next(hosts, None)) is None:
            kept.append(line)
        else:
            kept[number] = Line(sorted([*kept[number].words, *line.words], key=lambda word: word.left))
    return kept


def _belongs(stray: Line, host: Line) -> bool:
    rise = (host.baseline - stray.baseline) / host.size
    if not -0.1 < rise < _SAME_LINE or stray.left < host.left or stray.askew or host.askew:
        return False
    if any(a.left + 1 < b.right and b.left + 1 < a.right for a in stray.words for b in host.words):
        return False
    if rise < 0.1:  # A number beside a line of prose may be a chart's.
        return stray.size == host.size and len(host.cells) > 2
    return stray.size < 0.85 * host.size and stray.left < host.right + 0.6 * host.size


def by_baseline(lines: Iterable[Line]) -> list[list[Line]]:
    """From top to bottom, with those at one height together, from left to right."""
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.baseline):
        if rows and line.baseline - rows[-1][0].baseline < 0.4 * line.size:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [sorted(row, key=lambda line: line.left) for row in rows]


def _top_first(lines: list[Line]) -> list[Line]:
    """Some programs draw a block of lines, such as footnotes, from the bottom up."""
    blocks: list[list[Line]] = []
    for line in lines:
        below = blocks[-1][-1] if blocks else line
        if 0.8 < (below.baseline - line.baseline) / line.size < 3 and abs(below.left - line.left) < 1:
            blocks[-1].append(line)
        else:
            blocks.append([line])
    return [line for block in blocks for line in reversed(block)]


def text_of(lines: Sequence[Line], line_end: str = "\n") -> str:
    runs: list[Run] = []
    for above, line in pairwise([lines[0], *lines]):
        own = list(_runs(line))
        if runs and not runs[-1].text.endswith(BROKEN_WORD_MARK) and not is_initial(above, line):
            runs.append(_between(runs[-1], own[0], line_end))
        runs += own
    if any(run.shift or run.struck or run.link for run in runs):
        text = join_runs(runs)
    else:
        text = "".join(run.text for run in runs)
    # PDFium gives a letter beyond 16 bits as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").translate(_LIGATURES).strip()


def is_initial(letter: Line, line: Line) -> bool:
    """Whether a line is only the large first letter of the next one."""
    return (
        letter.size > 1.8 * line.size
        and len(letter.text) == 1
        and 0 < line.left - letter.left < 2 * letter.size
    )


def cell_text(lines: Sequence[Line]) -> str:
    text = text_of(lines, " ")
    return Prominent(text) if all(line.bold for line in lines) else text


def _continues(anchor: PlacedWord, last: PlacedWord, word: PlacedWord) -> bool:
    if word.askew or last.askew:
        return word.askew and last.askew and word.spaced is not None
    size = min(max(anchor.size, word.size), 1.8 * min(anchor.size, word.size))
    return abs(word.baseline - anchor.baseline) < _SAME_LINE * size


def _runs(line: Line) -> Iterator[Run]:
    words = line.words
    if RIGHT_TO_LEFT.search("".join(word.text for word in words)) and not line.askew:
        yield from _right_to_left_runs(line)
        return
    previous, text, style = words[0], "", None
    # Another column may have another baseline.
    cell_of = {id(word): cell for cell in line.cells for word in cell.words}
    for word in words:
        own = (_shift(word, previous, cell_of[id(word)]), word.struck, word.link)
        gap = max(word.left - previous.right, previous.left - word.right) / line.size
        spaced = gap > _SPACE if word.spaced is None or own[0] else word.spaced or gap > _COLUMN_GAP
        spaced &= word.text != ")" or not previous.text[-1].isdigit()  # Accounts give it a cell of its own.
        space = " | " if word.fenced else _wide_space(previous, word) if gap > _COLUMN_GAP else " "
        spaced |= word.fenced and word is not previous
        if own == style:
            text += space * spaced + word.text
        else:
            if style:
                yield (run := _run(text, *style))
                if spaced:
                    yield _between(run, _run("", *own), space)
            text, style = word.text, own
        previous = word
    yield _run(text, *own)


def _wide_space(before: PlacedWord, after: PlacedWord) -> str:
    if "☐" in (before.text, after.text) or "☒" in (before.text, after.text):
        return " "
    if after.entered and not before.entered and before.text[-1].isalpha():
        return ": "
    # Two numbers in different columns must not read as one, such as 754 600.
    return " | " if before.entered or (before.text[-1].isdigit() and after.text[0].isdigit()) else " "


def _run(text: str, shift: Shift, struck: bool, link: str) -> Run:
    return Run(text, shift=shift, struck=struck, link=link)


def _right_to_left_runs(line: Line) -> Iterator[Run]:
    """Raised digits follow the line as a footnote mark would, so that they join no number in it."""
    shown = [word for word in line.words if not word.struck]
    raised = [word for word in shown if word.text.isdigit() and _shift(word, word, line) == "super"]
    link = next((word.link for word in shown if word.link), "")
    yield Run(reading_order([word for word in shown if word not in raised]), link=link)
    yield Run(reading_order(raised), shift="super")


def _between(before: Run, after: Run, space: str) -> Run:
    """A space has the formatting that both of its neighbours have."""
    shift: Shift = before.shift if before.shift == after.shift and space == " " else ""
    link = before.link if before.link == after.link else ""
    return Run(space, shift=shift, struck=before.struck and after.struck, link=link)


def _shift(word: PlacedWord, previous: PlacedWord, line: Line) -> Shift:
    """Whether a word is raised ("super") or lowered ("sub")."""
    rise = (line.baseline - word.baseline) / line.size
    if -0.08 < rise < 0.15 or word.askew:
        return ""
    is_small = word.size < 0.92 * line.size
    # The hidden text of a scan wobbles, so a full-size word counts only if it is a number that touches.
    touches = word is not previous and word.text.isdigit() and word.left - previous.right < _SPACE * line.size
    if not (is_small or (touches and abs(rise) > 0.2)):
        return ""
    return "super" if rise > 0 else "sub"

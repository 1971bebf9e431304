"""Finds where a table that has no rules may begin and end."""

import re
from collections.abc import Sequence

from triton_rag.documents.readers.pdf.bands import Band, Stack
from triton_rag.documents.readers.pdf.columns import is_figure
from triton_rag.documents.tables.cells import Prominent, is_amount

_LIST_MARK = re.compile(r"\W{1,2}|[\[(]?(?:\d+(?:\.\d+)*[.)\]]|\d+(?:\.\d+)+|[a-zA-Z][.)]|[ivxIVX]+[.)])|o")
_LEADER = re.compile(r"(?:\. ?){5}")
# Between the rows of one table, in units of the font size.
_MAX_ROW_GAP = 2.4
_MAX_LONE_LINES = 4


def table_length(bands: Sequence[Band], start: int) -> int:
    """How many bands from `start` may be one table. A band with one cell counts only inside it."""
    if not _is_row(bands[start]):
        return 0
    rows, length = [bands[start]], 1
    for number in range(start + 1, len(bands)):
        above, band = bands[number - 1], bands[number]
        gap = (band.top - above.bottom) / band.size
        if not -0.5 < gap < _MAX_ROW_GAP or number - start - length >= _MAX_LONE_LINES or band.lines[0].askew:
            break
        if len(rows) > 2 and gap > 0.9 and _starts_other_table(band, rows):
            break
        if _is_row(band):
            rows.append(band)
        elif _is_prose(band.cells[0], rows):
            break
        if _is_row(band) or (number - start == length and _is_last_part(band, above, rows)):
            length = number - start + 1
    return length


def _is_row(band: Band) -> bool:
    cells = band.cells
    if len(cells) == 2 and _LIST_MARK.fullmatch(cells[0].text) and not is_amount(cells[1].text):
        return False
    return len(cells) > 1 and not _LEADER.search(cells[-1].text)


def _starts_other_table(band: Band, rows: list[Band]) -> bool:
    """A bold row without amounts, after rows that are not bold."""
    is_header = all(isinstance(cell.text, Prominent) and not is_figure(cell.text) for cell in band.cells)
    return _is_row(band) and is_header and not isinstance(rows[-1].cells[-1].text, Prominent)


def _is_prose(cell: Stack, rows: list[Band]) -> bool:
    """Whether a lone line runs from the first column into the next, and is no bold section row."""
    widest = max(rows[-3:], key=lambda band: len(band.cells))
    crosses = cell.left < widest.cells[0].right and cell.right > widest.cells[1].left
    is_sentence = cell.text.endswith(".") or len(cell.text) > 60 or cell.text.lower().startswith("table")
    return cell.lines[0].size > 1.15 * widest.size or (crosses and len(rows) > 1 and is_sentence)


def _is_last_part(band: Band, above: Band, rows: list[Band]) -> bool:
    """Whether a lone line still belongs to the table, if no other row follows."""
    [cell] = band.cells[:1]
    over = [other for other in rows[-1].cells if other.overlaps(cell.left, cell.right)]
    is_close = band.top - above.bottom < 0.45 * band.size
    return len(over) < 2 and (
        is_amount(cell.text) or (is_close and bool(over) and not cell.text[:1].isupper())
    )

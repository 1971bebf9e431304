"""Finds where a table that has no rules may begin and end."""

import re
from collections.abc import Sequence

from triton_rag.documents.readers.pdf.bands import Band, Stack
from triton_rag.documents.readers.pdf.columns import has_figures, is_figure, rules_under
from triton_rag.documents.readers.pdf.geometry import Rule
from triton_rag.documents.tables.cells import Prominent, is_amount

# As in `Article 3.` or `Note 4:`.
LABEL = r"[A-Z][A-Za-z]{2,9} (?:\d{1,2}[A-Z]?|[IVX]{1,4}) ?[-–—.:]"
_LIST_MARK = re.compile(
    rf"{LABEL}|"
    r"\W{1,2}|[\[(]?(?:\d+(?:\.\d+)*[.)\]]|\d+(?:\.\d+)+|[a-zA-Z][.)]|[ivxIVX]+[.)])|o"
)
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
        gap = (band.top - above.bottom) / max(band.size, above.size)
        if (
            not (gap > -0.5 or above.is_scale)
            or gap > _MAX_ROW_GAP + (has_figures(band) and not any(map(has_figures, rows)))
            or number - start - length >= _MAX_LONE_LINES
            or band.lines[0].askew
        ):
            break
        if band.top - rows[-1].bottom > 0.9 * band.size and _starts_other_table(band, rows):
            break
        if _is_row(band):
            rows.append(band)
        elif _is_prose(Stack(band.lines), rows):
            break
        if _is_row(band) or (number - start == length and _is_last_part(band, above, rows)):
            length = number - start + 1
    return length


def tops_header(band: Band, table: Sequence[Band], rules: Sequence[Rule]) -> bool:
    """Whether a lone line above a table of figures names some of its columns, and is not its title."""
    data = [row for row in table if has_figures(row)]
    if len(band.cells) > 1 or not data or not 0 < table[0].top - band.top < 2.6 * band.size:
        return False
    [cell], line = band.cells, band.cells[0].lines[-1]
    stub, values = min(row.cells[0].right for row in data), min(row.cells[1].left for row in data)
    if cell.left < stub or cell.right < values or band.size > 1.1 * max(table[0].size, data[0].size):
        return False
    if under := rules_under(line, rules):
        return min(rule.start for rule in under) > stub
    is_flush = any(
        min(
            abs(c.left - cell.left),
            abs(c.right - cell.right),
            abs(c.left + c.right - cell.left - cell.right) / 2,
        )
        < 2
        for c in table[0].cells
    )
    return (is_flush and table[0].top - band.bottom < 0.5 * band.size) or (
        band.is_scale and cell.left > values
    )


def _is_row(band: Band) -> bool:
    cells = band.cells
    if len(cells) == 2 and not is_amount(cells[1].text):
        is_footnote = len(cells[0].text) < 4 and cells[0].lines[0].size < 0.85 * cells[1].lines[0].size
        if is_footnote or _LIST_MARK.fullmatch(cells[0].text):
            return False
    return len(cells) > 1 and not _LEADER.search(cells[-1].text)


def _starts_other_table(band: Band, rows: list[Band]) -> bool:
    """A row of names or a scale after rows of figures, or a bold row after rows that are not bold."""
    is_bold = all(isinstance(cell.text, Prominent) for cell in band.cells)
    if not _is_row(band) or any(is_figure(cell.text) for cell in band.cells):
        return band.is_scale and has_figures(rows[-1])
    if has_figures(rows[-1]):
        return not has_figures(band) and (is_bold or band.cells[0].left > rows[-1].cells[0].right)
    return is_bold and len(rows) > 2 and not isinstance(rows[-1].cells[-1].text, Prominent)


def _is_prose(cell: Stack, rows: list[Band]) -> bool:
    """Whether a lone line runs from the first column into the next, and is no bold section row."""
    widest = max(rows[-3:], key=lambda band: len(band.cells))
    crosses = cell.left < widest.cells[0].right and cell.right > widest.cells[1].left
    is_sentence = cell.text.endswith(".") or len(cell.text) > 60 or cell.text.lower().startswith("table")
    is_large = cell.lines[0].size > 1.15 * max(band.size for band in rows)
    # A header is often in smaller type than the rows below it.
    return len(rows) > 1 and (
        (is_large and (len(rows) > 3 or has_figures(rows[-1]))) or (crosses and is_sentence)
    )


def _is_last_part(band: Band, above: Band, rows: list[Band]) -> bool:
    """Whether a lone line still belongs to the table, if no other row follows."""
    [cell] = band.cells[:1]
    over = [other for other in rows[-1].cells if other.overlaps(cell.left, cell.right)]
    is_close = band.top - above.bottom < 0.45 * band.size
    return len(over) < 2 and (
        is_amount(cell.text) or (is_close and bool(over) and not cell.text[:1].isupper())
    )

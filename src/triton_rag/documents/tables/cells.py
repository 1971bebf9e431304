"""The cells and rows of a table, and what kind of thing each holds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

# None continues the cell on its left. A cell merged downwards is repeated in each of its rows.
Row = Sequence[str | None]

CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|RMB|INR|SEK|NOK|DKK|PLN|kr\.?|zł)"
_SIGN = re.compile(rf"{CURRENCY}|[)%]|%\)|\)%")
FOOTNOTE = r"(?:\^\w+|\[\^?\w+\]|\(\w\)|[*†‡]+)?"
_NUMBER = re.compile(
    rf"[-+−(<>~]? ?{CURRENCY}? ?[-−(]? ?\.?\d[\d.,:/ '’-]*"
    rf"(?:[eE][-+]?\d+)?\)? ?(?:%|[kKMBx]|bn|{CURRENCY})?\)?{FOOTNOTE}"
)
_DATE = re.compile(rf"(?:(?:19|20)\d\d(?:[-/.]\d\d?){{0,2}}|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d) ?{FOOTNOTE}")
# Of years, or of ages and the like.
_SPAN = re.compile(r"(?:19|20)\d\d-(?:19|20)\d\d|\d\d?-\d\d?")
_PLACEHOLDER = re.compile(
    rf"{CURRENCY}?\W*|n\.?/?[am]\.?|tb[acd]|none|null|nan|nil|unknown|#.*[!?a]|=.*", re.I
)
_UNIT = re.compile(
    rf"[(\[]?(?:(?:amounts |figures )?in )?(?:(?:{CURRENCY}|[%‰]|['’]?000s?|"
    r"(?:thousand|million|billion)s?|[km]|mn|bn|[mk]?g|t|lbs?|[ckm]m|m[²³]|m\^[23]|m?l|m?s|"
    r"min|h|hours|days|years|°[CF]|[kMG]?Wh?|[kMGT]B|"
    r"km/h|m/s|pcs|units|euros|dollars) ?){1,3}(?:, .*|of .*)?[)\]]?",
    re.IGNORECASE,
)
_SCALE = re.compile(r"[(\[].*\b(?:thousands|millions|billions)\b.*[)\]]", re.IGNORECASE)
_TOTAL = r"(?:grand |sub-? ?)?total[es]?|(?:zwischen|gesamt)?summe|(?:ins)?gesamt|totaal|[合总小][计計]"
TOTAL_AT_END = re.compile(rf"\b(?:{_TOTAL})\W*(?:\(.*\)|\^.*)?$", re.IGNORECASE)
TOTAL = re.compile(rf"^\W*(?:{_TOTAL})\b|{TOTAL_AT_END.pattern}", re.IGNORECASE)
_SUMMARY = re.compile(r"all\b.{0,30}|(?:sum|average|mean|overall)\W*", re.IGNORECASE)
_NOTE = re.compile(r"(?:(?:foot)?notes?|sources?)\b|[*†‡©¹²³]|\[\w+\]|\(\w\) |\d\d?[.)] ", re.IGNORECASE)
_WORDS_OF_A_NOTE = 7
# Words that often name a column or a field, and seldom are a value. They decide only where nothing else does.
_FIELD_WORDS = """
    account action address amount answer approver area asset assignee author budget building capacity category
    city client code column comment company contact cost count country course currency customer date day
    deadline default definition department description detail device due duration e-mail email employee
    event example extension feature fee field floor format frequency function grade group hour id impact item
    key kind label language level limit location manager meaning method metric model month name note number
    option order owner parameter part period person phone plan policy position price priority product project
    purpose qty quantity quarter question rate rating reason reference region requirement responsibility
    responsible result revenue risk role room rule salary sale score server service setting severity site size
    sku source stage state status step stock subject supplier system target task team term time title tool
    topic type unit url user value vendor version week weight year
"""
_FIELDS = frozenset(_FIELD_WORDS.split())
# On one line, 5 above 600 would read as 5 600.
_STACKED_NUMBERS = re.compile(r"(?<=\d)[^\S\n]*+\n\s*+(?=\d{3}(?!\d))")
_MAX_SPAN = 1000
# Of a sheet in Excel or LibreOffice.
MAX_COLUMNS = 16_384


class Prominent(str):
    """The text of a cell that its file sets apart, as a header cell or in bold."""

    __slots__ = ()


class Exact(str):
    """The text of a sheet's number, which may be rounded."""

    __slots__ = ("value",)
    # Written plainly. A percentage is in hundredths, as it is shown.
    value: str


class _ProminentExact(Exact, Prominent):
    __slots__ = ()


def with_value(text: str, value: str) -> Exact:
    cell = (_ProminentExact if isinstance(text, Prominent) else Exact)(text)
    cell.value = value
    return cell


class Cell(NamedTuple):
    text: str
    # 0 for an empty cell that continues the one on its left.
    columns: int = 1
    # 0 for an empty cell that continues the one above.
    rows: int = 1


def spread(rows: Iterable[Iterable[Cell]]) -> Iterator[Row]:
    """Lays out cells that span. A format either leaves out the cells which they cover, or marks those."""
    hanging: dict[int, tuple[str | None, int]] = {}
    above: Row = []
    for number, cells in enumerate(rows):
        row = {column: text for column, (text, until) in hanging.items() if number < until}
        column = 0
        for cell in cells:
            while column in row:
                column += 1
            first: str | None = cell.text
            if not (cell.columns and cell.rows) and not cell.text.strip():
                first = cell_at(above, column) if cell.columns else None
            for text in [first] + [None] * (min(cell.columns, _MAX_SPAN) - 1):
                row[column] = text
                if cell.rows > 1:
                    hanging[column] = (text, number + cell.rows)
                column += 1
        yield (above := [row.get(column, "") for column in range(max(row, default=-1) + 1)])


def tidy(row: Row) -> Row:
    """Puts each cell on one line. What continues an empty cell is empty too."""
    cells: list[str | None] = []
    for cell in row:
        if cell is None:
            cells.append(None if cells and cells[-1] != "" else "")
        else:
            line = " ".join((_STACKED_NUMBERS.sub("; ", cell) if "\n" in cell else cell).split())
            kept = Prominent(line) if isinstance(cell, Prominent) else line
            cells.append(
                cell if line == cell else with_value(kept, cell.value) if isinstance(cell, Exact) else kept
            )
    return cells


def without_margin(rows: Sequence[Row]) -> Sequence[Row]:
    """Drops the empty columns on the left."""
    margin = min((next(n for n, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
    return [row[margin:] for row in rows] if margin else rows


def cell_at(row: Row, column: int) -> str | None:
    return row[column] if 0 <= column < len(row) else ""


def filled(row: Row) -> dict[int, str]:
    """The cells that hold text, by column."""
    return {column: cell for column, cell in enumerate(row) if cell}


def plain(row: Row) -> str:
    return " | ".join(filter(None, row))


def span_end(row: Row, column: int) -> int:
    """The column after the last one that this cell covers."""
    column += 1
    while cell_at(row, column) is None:
        column += 1
    return column


def is_lone(row: Row) -> bool:
    """Whether one cell alone is filled, as in a title, a section row or a note."""
    return sum(map(bool, row)) == 1


def is_prominent(row: Row) -> bool:
    return any(row) and all(isinstance(cell, Prominent) for cell in row if cell)


def is_number(cell: str) -> bool:
    """True for years and dates too."""
    return bool(_NUMBER.fullmatch(cell))


def is_date(cell: str) -> bool:
    """True for a year alone too."""
    return bool(_DATE.fullmatch(cell))


def is_amount(cell: str) -> bool:
    if _SPAN.fullmatch(cell):
        return False
    return is_number(cell) and not is_date(cell) and not (cell.endswith("000") and is_unit(cell))


def is_placeholder(cell: str) -> bool:
    """True for a dash, `n/a` and the like, and for a sign without its number."""
    return bool(_PLACEHOLDER.fullmatch(cell))


def names_total(cell: str) -> bool:
    """True for `Total`, `North total`, `All regions` and `Average`."""
    return bool(TOTAL.search(cell) or _SUMMARY.fullmatch(cell))


def is_remark(row: Row) -> bool:
    """Whether a row of one cell reads as a heading or a footnote."""
    is_note = _NOTE.match(text := plain(row)) or TOTAL.search(text) or text.count(" ") >= _WORDS_OF_A_NOTE
    return bool(is_note) or None in row or is_prominent(row)


def is_box(cell: str) -> bool:
    """True for a check box, with or without its label."""
    return cell.startswith(("☐", "☑", "☒"))


def is_sign(cell: str) -> bool:
    """True for a `$`, `%` or `)` that has a cell of its own."""
    return len(cell) < 4 and bool(_SIGN.fullmatch(cell))


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell) or _SCALE.fullmatch(cell))


def gives_scale(row: Row) -> bool:
    """True for a row such as `(dollars in millions)`, which holds for the whole table wherever it stands."""
    return is_lone(row) and any(map(_SCALE.fullmatch, filled(row).values()))


def names_fields(cells: Iterable[str | None]) -> bool:
    """Whether about half are words such as `Status`. A longer name that ends in one counts half."""
    names = [re.split(r"[ _]", cell.lower().rstrip(":")) for cell in cells if cell]
    known = [words for words in names if {words[-1], words[-1].removesuffix("s")} & _FIELDS]
    return bool(known) and sum(2 if len(words) == 1 else 1 for words in known) >= len(names)


def numeric_columns(rows: Sequence[Row]) -> set[int]:
    """The columns in which at least two thirds of the values are numbers."""
    balance: dict[int, int] = {}
    for row in rows:
        for column, cell in () if is_lone(row) else filled(row).items():
            if is_number(cell):
                balance[column] = balance.get(column, 0) + 1
            elif not is_placeholder(cell):
                balance[column] = balance.get(column, 0) - 2
    return {column for column, score in balance.items() if score >= 0}

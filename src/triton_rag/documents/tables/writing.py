"""Writes a table a row a paragraph, each value beside its header, so that any passage of it makes sense.

No label is better than a false one. Where it is unclear which header a value has, the row is kept as it
stands, below a copy of the header rows.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from triton_rag.documents.builder import TextBuilder
from triton_rag.documents.tables.cells import (
    Row,
    cell_at,
    filled,
    gives_scale,
    is_amount,
    is_date,
    is_lone,
    is_number,
    is_prominent,
    is_sign,
    is_unit,
    names_fields,
    numeric_columns,
    plain,
    span_end,
    tidy,
    without_margin,
)
from triton_rag.documents.tables.data import FoundTable
from triton_rag.documents.tables.headers import (
    SAMPLE_ROWS,
    Head,
    find_head,
    interrupts,
    is_header,
    rises,
    stands_out,
)

_DASH = re.compile("[-–—]")
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)|\bFY ?\d\d\b")
_PART_OF_YEAR = re.compile(
    r"\b(?:Q[1-4]|H[12]|Week \d+|January|February|March|April|May|June|July|August|September|October|November"
    r"|December)\b"
)
_SUM = re.compile(
    r"(?:(?:grand |sub-?)?totals?|net|gross|sum|summe|gesamt\w*)\b|[合总小][计計]", re.IGNORECASE
)
_RESULT = re.compile(r"(?:operating )?(?:income|profit|loss|earnings|balance)\b", re.IGNORECASE)
_MAX_SECTION_CHARS = 100
# A shorter table in a text is read whole, and is seldom a list of records.
_LEAST_DATA_ROWS = 20


class Table(NamedTuple):
    head: Head
    # With its blank rows, which end a section.
    body: Sequence[Row]
    # True if the header is that of the rows before, and is not written again.
    inherited: bool = False

    @property
    def title(self) -> str:
        units = [row for row in self.body[:1] if is_lone(row) and is_unit(plain(row))]
        units += filter(gives_scale, self.head.headers)
        return ", ".join(dict.fromkeys(map(plain, [*self.head.titles, *units])))


def add_table(
    builder: TextBuilder, rows: Iterable[Row], headed: bool | None = None, caption: str = ""
) -> str:
    """Returns the title under which further rows, on another page, would stand."""
    above = title = caption
    tables = list(find_tables([tidy(row) for row in rows], headed))
    for number, table in enumerate(tables):
        # A later table with a title of its own is not under the first one's.
        first = number == 0
        above = (caption or builder.title_above()) if first else "" if table.title else above
        title = ", ".join(
            filter(None, [above, table.title, possible_header(table) if headed is None else ""])
        )
        with builder.block(title, with_title_above=first and not caption):
            builder.add(caption if first else "")
            found = write_table(builder, table)
        if len(tables) == 1 and found.labels and len(found.rows) >= _LEAST_DATA_ROWS:
            builder.keep_table(replace(found, name=title))
    return title


def find_tables(rows: Sequence[Row], headed: bool | None, *, usually_headed: bool = False) -> Iterator[Table]:
    """Cuts tidy rows wherever a new header, or a new period, takes over."""
    rows, start = without_margin(rows), 0
    while top := _next_rows(rows, start):
        head = find_head([rows[number] for number in top], headed, usually_headed=usually_headed)
        used = len(head.titles) + len(head.headers)
        start = top[used - 1] + 1 if used else start
        inherited = False
        while True:
            stop, following = _end_of_body(rows, start, head)
            yield Table(head, rows[start:stop], inherited)
            if following is None:
                break
            head, start, inherited = following, stop + len(following.titles), True
        start, headed = stop, True


def write_table(builder: TextBuilder, table: Table) -> FoundTable:
    """Returns its rows as data, for the caller to keep if it knows them to be the whole table."""
    head, start = table.head, builder.length
    for line in dict.fromkeys(map(plain, [*head.titles, *([] if table.inherited else head.headers)])):
        builder.add(line)
    labels = head.labels
    used = sorted({column for row in [*head.headers, *table.body] for column in filled(row)})
    header_lines = [_as_it_stands(filled(row), used) for row in head.headers]
    # Then a full row needs only its labels, which is far quicker for a long table.
    is_simple = len(labels) > 1 and all(labels) and not (labels[0].endswith(",") or gives_scale(labels[:1]))
    rows = list(_in_sections(table.body))
    for section, row in rows:
        if not any(row):
            continue
        if is_lone(row) and (not labels or min(filled(row)) <= _first_labelled(labels)) and len(used) > 1:
            builder.add(plain(row))
        elif not head.headers:
            builder.add(" | ".join(filter(None, [section, _as_it_stands(_with_signs(row, []), used, row)])))
        elif table.inherited and row is head.headers[-1]:
            builder.add(header_lines[-1])
        elif not labels or any(row[len(labels) :]):
            builder.add("\n".join(filter(None, [*header_lines, section, _as_it_stands(filled(row), used)])))
        elif is_simple and not section and all(cell and not is_sign(cell) for cell in row):
            builder.add(" | ".join(map("{}: {}".format, labels, row)))
        else:
            builder.add(" | ".join(filter(None, [section, *_labelled(row, labels)])))
    return FoundTable("", labels, rows, start, builder.length, [])


def is_sum(row: Row) -> bool:
    return bool(_SUM.match(plain(row)))


def _as_it_stands(values: dict[int, str], columns: list[int], row: Row = ()) -> str:
    """Empty cells stay, so that columns can be counted. Cells of `row` that were joined to another do not."""
    last = max(values)
    kept = (
        column for column in columns if column <= last and (column in values or cell_at(row, column) == "")
    )
    return " | ".join(values.get(column, "") for column in kept).strip()


def possible_header(table: Table) -> str:
    """A first row that is not trusted as a header, but may be one. It still goes with each passage."""
    rows = list(islice(filter(any, table.body), SAMPLE_ROWS))
    if table.head.headers or not rows or is_lone(rows[0]):
        return ""
    return plain(rows[0]) if rises(rows[0]) or is_header(rows[0], rows[1:]) is None else ""


def _first_labelled(labels: list[str]) -> int:
    """The column of the rows' names, which may have no header of its own."""
    first = next((column for column, label in enumerate(labels) if label), 0)
    return first if first < len(labels) - 1 else 0


def _next_rows(rows: Sequence[Row], start: int) -> list[int]:
    return list(islice((number for number in range(start, len(rows)) if any(rows[number])), SAMPLE_ROWS))


def _end_of_body(rows: Sequence[Row], start: int, head: Head) -> tuple[int, Head | None]:
    """Where the rows under `head` end, and the head of the next ones if they bring no header of their own."""
    if not head.headers:
        return len(rows), None
    sample = [rows[number] for number in _next_rows(rows, start)]
    numeric = numeric_columns(sample[:3]) | numeric_columns(sample)
    first_row = next((row for row in sample if not is_lone(row)), [])
    numeric -= {column for column, cell in filled(first_row).items() if is_date(cell)}
    title = " ".join(map(plain, head.titles))
    # Under a year, a month is only a section.
    period = next((kind for kind in (_YEAR, _PART_OF_YEAR) if kind.search(title)), None)
    stub = min(filled(head.headers[-1]))
    has_data = False
    for number in range(start, len(rows) - 1):
        row = rows[number]
        if not any(row):
            continue
        if is_lone(row):
            new_period = has_data and period and period.search(plain(row))
            if new_period and any(is_amount(cell) for cell in filled(rows[number + 1]).values()):
                return number, head._replace(titles=[row])
            continue
        repeats = list(row) == list(head.headers[0])
        if has_data and (repeats or interrupts(row, numeric)):
            same_corner = cell_at(row, stub) == head.headers[0][stub] or not row[0]
            if repeats or same_corner or is_prominent(row) or names_fields(row):
                return _with_titles(rows, number), None
            if len(numeric) > 1 and len(head.headers) < 3:
                # It may be a header or a row of remarks, so both headers go beside the rows below.
                return number + 1, Head([], [*head.headers, row], [])
        elif has_data and not numeric and any(signs := stands_out(row, [first_row, rows[number + 1]])):
            if all(signs):
                return _with_titles(rows, number), None
            if len(head.headers) < 3:
                return number, Head([], [*head.headers, row], [])
        has_data = True
    return len(rows), None


def _with_titles(rows: Sequence[Row], header: int) -> int:
    """The number of the first row that belongs to this header."""
    while is_lone(rows[header - 1]):
        header -= 1
    return header


def _in_sections(body: Sequence[Row]) -> Iterator[tuple[str, Row]]:
    """Each row, with the name of the section row that it falls under."""
    rows = [row for row in body if any(row)]
    stub = min((min(filled(row)) for row in rows), default=0)
    lone = [is_lone(row) and bool(cell_at(row, stub)) for row in rows]
    sums = Counter(cell_at(row, stub) for row in rows if is_sum(row) or _RESULT.match(plain(row)))
    # A lone name may just lack its values. It is a section row if the whole table is laid out that way.
    sectioned = bool(rows) and lone[0] and (sum(lone[:-1]) > 1 or any(map(is_sum, rows)))
    names: list[str] = []
    closed: list[str] = []
    used = after_blank = False
    for row in body:
        if not any(row):
            names, after_blank = [] if used else names, True
            yield "", row
            continue
        name = cell_at(row, stub) or ""
        closed = closed if sums[name] > 1 and not after_blank else []
        if name and is_lone(row):
            # Where section rows are marked, a plain one is an item, unless it follows one of those.
            by_layout = sectioned and not (used and _is_marked(rows[0]))
            sure = by_layout or after_blank or _is_marked(row)
            opens = sure and len(name) <= _MAX_SECTION_CHARS and not is_unit(name)
            names, used = [*([] if used else names[-1:]), name.rstrip(":")] if opens else [], False
            yield "", row
        elif all(cell.endswith(":") for cell in row if cell):  # The empty fields of a form.
            yield "", row
        elif is_sum(row) or _RESULT.match(name) or not (name or is_lone(row)):
            # A sum closes its section. It belongs to it if other sections have the same one.
            closed = (names or closed) if sums[name] > 1 else []
            yield " > ".join(closed), row
            names = []
        else:
            names, used = [] if names and not used and _follows(name, names[-1]) else names, True
            yield " > ".join(each for each in names if each != name), row
        after_blank = False


def _follows(name: str, above: str) -> bool:
    """Whether a row has the next number, and so is no part of the one above."""
    first, second = (re.match(r"(\d{1,3})(?:[.)]| [-–]) ", each) for each in (above, name))
    return bool(first and second and int(first[1]) + 1 == int(second[1]))


def _is_marked(row: Row) -> bool:
    return plain(row).endswith(":") or None in row or is_prominent(row)


def _labelled(row: Row, labels: list[str]) -> Iterator[str]:
    for column, value in _with_signs(row, labels).items():
        stop = span_end(row, column)
        spans_all = column == 0 and (stop >= len(labels) > 1 or len(set(labels[:stop])) > 3)
        label = "" if spans_all else " / ".join(dict.fromkeys(filter(None, labels[column:stop])))
        # The corner often holds the table's period or scale, and no name for the rows.
        separator = " | " if column == 0 and (label.endswith(",") or gives_scale([label])) else ": "
        yield label + separator + value if label else value


def _with_signs(row: Row, labels: list[str]) -> dict[int, str]:
    """The filled cells, with each `$`, `%` or `)` that has a cell of its own joined to its number."""
    values = filled(row)
    for column, sign in [item for item in values.items() if is_sign(item[1])]:
        label = cell_at(labels, column)
        if label and label not in (cell_at(labels, column - 1), cell_at(labels, column + 1)):
            continue  # A column such as "Currency".
        left = max((other for other in values if other < column), default=-1)
        right = span_end(row, column)
        trails = sign[0] in ")%" or (bool(label) and label != cell_at(labels, right))
        if not trails and right in values and (is_number(values[right]) or _DASH.fullmatch(values[right])):
            values[right] = values.pop(column) + " " * sign[-1].isalpha() + values[right]
        elif left in values and span_end(row, left) == column and is_number(values[left]):
            values[left] += " " * (sign[0] not in ")%") + values.pop(column)
    return values

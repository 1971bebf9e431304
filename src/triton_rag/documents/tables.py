"""Writes a table a row a paragraph, each value beside its header, so that any passage of it makes sense.

No label is better than a false one. Where it is unclear which header a value has, the row is kept as it
stands, below a copy of the header rows.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from triton_rag.documents.cells import (
    CURRENCY,
    Row,
    cell_at,
    filled,
    is_amount,
    is_date,
    is_lone,
    is_number,
    is_prominent,
    is_unit,
    names_fields,
    numeric_columns,
    span_end,
    tidy,
)
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.table_headers import SAMPLE_ROWS, Head, find_head, interrupts

_SIGN = re.compile(rf"{CURRENCY}|[)%]|%\)|\)%")
_DASH = re.compile("[-–—]")
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_SUM = re.compile(
    r"(?:(?:grand |sub-?)?totals?|net|gross|sum|summe|gesamt\w*)\b|[合总小][计計]", re.IGNORECASE
)
_MAX_SECTION_CHARS = 100


class Table(NamedTuple):
    head: Head
    # With its blank rows, which end a section.
    body: Sequence[Row]
    # True if the header is that of the rows before, and is not written again.
    inherited: bool = False

    @property
    def title(self) -> str:
        units = [row for row in self.body[:1] if is_lone(row) and is_unit(plain(row))]
        return ", ".join(dict.fromkeys(map(plain, [*self.head.titles, *units])))


def add_table(
    draft: DocumentDraft, rows: Iterable[Row], headed: bool | None = None, caption: str = ""
) -> None:
    """The entry point for every format. `headed` says whether there is a header, for formats that tell."""
    above = caption
    for number, table in enumerate(find_tables([tidy(row) for row in rows], headed)):
        # A later table with a title of its own is not under the first one's.
        first = number == 0
        above = (caption or draft.title_above()) if first else "" if table.title else above
        title = ", ".join(filter(None, [above, table.title]))
        if not table.head.headers and len(filled(opening := next(filter(any, table.body), []))) > 1:
            title = ", ".join(filter(None, [title, _possible_header(opening, table.body, headed)]))
        with draft.block(title, with_title_above=first and not caption):
            draft.add(caption if first else "")
            write_table(draft, table)


def find_tables(rows: Sequence[Row], headed: bool | None, *, usually_headed: bool = False) -> Iterator[Table]:
    """Cuts tidy rows wherever a new header, or a new period, takes over."""
    start = 0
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


def write_table(draft: DocumentDraft, table: Table) -> None:
    head = table.head
    for line in dict.fromkeys(map(plain, [*head.titles, *([] if table.inherited else head.headers)])):
        draft.add(line)
    labels = _share_with_signs(head.labels, table.body)
    header_text = "\n".join(map(_as_it_stands, head.headers))
    for section, row in _in_sections(table.body):
        if is_lone(row) and (not labels or min(filled(row)) <= _first_labelled(labels)) and len(labels) != 1:
            draft.add(plain(row))
        elif head.headers and (not labels or any(row[len(labels) :])):
            draft.add("\n".join(filter(None, [header_text, section, _as_it_stands(row)])))
        else:
            draft.add(" | ".join(filter(None, [section, *_labelled(row, labels)])))


def plain(row: Row) -> str:
    return " | ".join(filter(None, row))


def is_sum(row: Row) -> bool:
    return bool(_SUM.match(plain(row)))


def _as_it_stands(row: Row) -> str:
    """Empty cells stay, so that columns can be counted."""
    return " | ".join(cell or "" for cell in row[: max(filled(row)) + 1]).strip()


def _possible_header(row: Row, body: Sequence[Row], headed: bool | None) -> str:
    """A first row that is not trusted as a header still goes with each passage."""
    rest = list(islice(filter(any, body), 1, SAMPLE_ROWS))
    unsure = headed is None and find_head([row, *rest], None, usually_headed=True).headers
    return plain(row) if unsure else ""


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
    dates = {c for c in numeric if any(is_date(cell_at(row, c) or "") for row in sample[:2])}
    dated = any(_YEAR.search(plain(row)) for row in head.titles)
    stub = min(filled(head.headers[-1]))
    has_data = False
    for number in range(start, len(rows) - 1):
        row = rows[number]
        if not any(row):
            continue
        if is_lone(row):
            new_period = has_data and dated and _YEAR.search(plain(row))
            if new_period and any(is_amount(cell) for cell in filled(rows[number + 1]).values()):
                return number, head._replace(titles=[row])
            continue
        repeats = list(row) == list(head.headers[0])
        if has_data and (repeats or interrupts(row, numeric - dates)):
            same_corner = cell_at(row, stub) == head.headers[0][stub] or not row[0]
            if repeats or same_corner or is_prominent(row) or names_fields(row):
                while is_lone(rows[number - 1]):
                    number -= 1
                return number, None
            if len(numeric - dates) > 1 and len(head.headers) < 3:
                # It may be a header or a row of remarks, so both headers go beside the rows below.
                return number + 1, Head([], [*head.headers, row], [])
        has_data = True
    return len(rows), None


def _in_sections(body: Sequence[Row]) -> Iterator[tuple[str, Row]]:
    """Each row that is not blank, with the name of the section row that it falls under."""
    rows = [row for row in body if any(row)]
    stub = min((min(filled(row)) for row in rows), default=0)
    lone = [is_lone(row) and bool(cell_at(row, stub)) for row in rows]
    sums = Counter(cell_at(row, stub) for row in rows if is_sum(row))
    # A lone name may just lack its values. It is a section row if the whole table is laid out that way.
    sectioned = bool(rows) and lone[0] and (sum(lone[:-1]) > 1 or bool(sums))
    names: list[str] = []
    used = after_blank = False
    for row in body:
        if not any(row):
            names, after_blank = [] if used else names, True
            continue
        name = cell_at(row, stub) or ""
        if name and is_lone(row):
            sure = sectioned or after_blank or name.endswith(":") or None in row or is_prominent(row)
            opens = sure and len(name) <= _MAX_SECTION_CHARS and not is_unit(name)
            names, used = [*([] if used else names[-1:]), name.rstrip(":")] if opens else [], False
            yield "", row
        elif is_sum(row):
            # A sum closes its section. It belongs to it if other sections have the same one.
            yield " > ".join(names) if sums[name] > 1 else "", row
            names = []
        else:
            used = True
            yield " > ".join(names), row
        after_blank = False


def _share_with_signs(labels: list[str], body: Sequence[Row]) -> list[str]:
    """A header that stands over a column of currency signs is that of the amounts beside them."""
    labels = list(labels)
    for column in range(len(labels)):
        if labels[column] and not cell_at(labels, column + 1):
            cells = (cell for row in body if (cell := cell_at(row, column)))
            if _SIGN.fullmatch(next(cells, "")) and all(map(_SIGN.fullmatch, cells)):
                labels[column + 1 : column + 2] = [labels[column]]
    return labels


def _labelled(row: Row, labels: list[str]) -> Iterator[str]:
    for column, value in _with_signs(row, labels).items():
        stop = span_end(row, column)
        spans_all = column == 0 and stop >= len(labels) > 1
        label = "" if spans_all else " / ".join(dict.fromkeys(filter(None, labels[column:stop])))
        yield f"{label}: {value}" if label else value


def _with_signs(row: Row, labels: list[str]) -> dict[int, str]:
    """The filled cells, with each `$`, `%` or `)` that has a cell of its own joined to its number."""
    values = filled(row)
    for column, sign in [item for item in values.items() if len(item[1]) < 4 and _SIGN.fullmatch(item[1])]:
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

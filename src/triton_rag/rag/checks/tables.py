"""Notices two faults that true words hide: a sum over part of a table, and a value from the wrong row."""

import re
from collections.abc import Iterable, Sequence

from triton_rag.rag.checks.evidence import Line, terms
from triton_rag.rag.checks.model import MissingRows
from triton_rag.rag.checks.statements import Statement
from triton_rag.rag.model import Candidate, FoundTable, Retrieved
from triton_rag.text.words import words

SUPERLATIVE = (
    r"best|worst|\w+iest|(north|south|east|west)(ern)?most|(high|low|larg|small|bigg|great|few|old|new|young"
    r"|long|short|cheap|dear|fast|slow|quick|tall|deep|shallow|wid|narrow|light|thick|thinn|hott|cold|warm|cool"
    r"|wett|strong|weak|rich|poor|saf|dens|steep|loud|quiet|bright|clean|fatt|sweet|farth|furth)est"
)
_AGGREGATE = re.compile(
    r"\b(how (many|often)|number of|count|total|sum|altogether|combined|overall|average|the mean|median"
    r"|avg|add(s|ing)? up|percentage|proportion|share of|break(s? )?down"
    r"|most(?! recent)|(?<!at )least|top|rank\w*|max(imum)?|min(imum)?"
    rf"|{SUPERLATIVE})\b",
    re.IGNORECASE,
)
_ALL_ROWS = re.compile(
    r"\b(list|^name the|all|every(one|body)?|each|who are"
    r"|(which|what) (?!(is|was|has|does)\b)(\w+ ){0,2}\w+[^\Ws]s)\b",
    re.IGNORECASE,
)
# One row may answer these, as well as many.
_AMOUNT = re.compile(r"\b(how (many|much)|number of|total)\b", re.IGNORECASE)
_COLUMN = re.compile(r"([^|:]+): ")
# A year heads a column, and is no row's value.
_NUMBER = re.compile(r"(?<![\w.,-])(?!(?:19|20)\d\d\b)\d+(?:[.,]\d+)*(?![\w-])")
_RULE = " | "
_WIDEST_GAP, _ROWS_AT_A_GLANCE = 4, 10


def is_about_many_rows(asked: str) -> bool:
    return any(pattern.search(asked) for pattern in (_AGGREGATE, _ALL_ROWS, _AMOUNT))


def without_aggregates(asked: str) -> str:
    return _AGGREGATE.sub(" ", asked)


def missing_rows(asked: str, found: Retrieved, sources: Sequence[Candidate]) -> MissingRows | None:
    """A row that was left out is missed if it has as many of the question's words as any line sent."""
    if not (tables := {table for source in sources for table, _ in _rows(source)}):
        return None
    wanted = terms(asked)
    sent = {
        line: len(wanted & terms(line)) for source in sources for line in source.passage.text.splitlines()
    }
    best = max(sent.values(), default=0)
    rivals = {
        table: row
        for candidate in found.by_row().values()
        for table, row in _rows(candidate)
        if table in tables and row not in sent and len(wanted & terms(row)) >= best
    }
    torn = [(source, row) for source in sources for table, row in _rows(source) if table in rivals]
    if is_about_many_rows(asked) and _leads_in_part(found, sources):
        # One row may match best by chance, so only one that has all the words can stand for itself.
        subject = _AMOUNT.sub(" ", asked)
        if torn or is_about_many_rows(subject) or sum(terms(subject) <= terms(line) for line in sent) != 1:
            return "needed"
    if not torn:
        # Where several rows fit alike, more may lie in the rest of the table.
        tied = [line for line, shared in sent.items() if shared == best and _RULE in line]
        if tied[1:] and _leads_in_part(found, sources):
            return "possibly needed"
        # Even with every row in its prompt, an LLM miscounts.
        table = _AGGREGATE.search(asked) and leading_table(found.tables, sources)
        is_long = table and table.ref.rows > _ROWS_AT_A_GLANCE and not _leads_in_part(found, sources)
        return "possibly needed" if is_long else None
    # A total that a row states need not be worked out, unless that is only the name of a column.
    stated, others = " ".join(row for _, row in torn if sent[row] == best), " ".join(rivals.values())
    aggregates = any(
        word[0].casefold() not in stated.casefold() or f"{word[0]}: ".casefold() in others.casefold()
        for word in _AGGREGATE.finditer(asked)
    )
    leads = torn[0][0] is sources[0]
    return "needed" if aggregates and leads else "possibly needed" if aggregates or leads else None


def leading_table(tables: Sequence[FoundTable], sources: Sequence[Candidate]) -> FoundTable | None:
    """Returns a table of the first source's document, if some of its rows were sent."""
    own = [source for source in sources if source.document == sources[0].document]
    return max((t for t in tables if any(map(t.holds, own))), key=lambda t: t.ref.rows, default=None)


def _leads_in_part(found: Retrieved, sources: Sequence[Candidate]) -> bool:
    if not (table := leading_table(found.tables, sources)):
        return False
    spans = sorted((source.passage.start, source.passage.end) for source in sources if table.holds(source))
    ends, starts = (
        [table.ref.start, *(end for _, end in spans)],
        [*(start for start, _ in spans), table.ref.end],
    )
    # Only white space lies between passages that follow each other.
    return any(start - end > _WIDEST_GAP for end, start in zip(ends, starts, strict=True))


def is_from_another_row(statement: Statement, asked: str, lines: Sequence[Line]) -> bool:
    """Whether it gives a cell's value, though a row without that value fits its subject better."""
    rows = [(line, _cells(line.text)) for line in lines if _RULE in line.text]
    values = {tuple(words(number)) for number in _NUMBER.findall(statement.text)}
    if statement.form == "phrase" or _RULE in statement.text:
        values |= _cells(statement.text)
    for value in values & set().union(*(cells for _, cells in rows)):
        own = terms(" ".join(value))
        subject = terms(f"{statement.text} {statement.about} {asked}") - own
        holders = [row for row, cells in rows if value in cells]
        tables = set(map(_shape, holders))
        peers = [row for row, _ in rows if _shape(row) in tables]
        # Prose may give the value too.
        holders += [line for line in lines if _RULE not in line.text and own <= line.terms]
        if any(all(subject & row.terms > subject & line.terms for line in holders) for row in peers):
            return True
    return False


def _shape(row: Line) -> tuple[int, int, bool]:
    """The same for the rows of one table. The header of a table of figures has none."""
    return row.source, row.text.count("|"), bool(_NUMBER.search(row.text))


def _cells(row: str) -> set[tuple[str, ...]]:
    return {tuple(words(cell.rpartition(": ")[2])) for cell in row.split("|")} - {()}


def _rows(candidate: Candidate) -> Iterable[tuple[object, str]]:
    """Yields each row with what tells its table from others: its section and its first column's name."""
    for line in candidate.passage.text.splitlines():
        if _RULE in line:
            column = _COLUMN.search(line)
            yield (candidate.document, candidate.passage.heading, column and column[1]), line

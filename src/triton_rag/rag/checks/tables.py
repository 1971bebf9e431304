"""Notices two faults that true words hide: a sum over part of a table, and a value from the wrong row."""

import re
from collections.abc import Iterable, Sequence

from triton_rag.rag.checks.evidence import Line, terms
from triton_rag.rag.checks.model import MissingRows
from triton_rag.rag.checks.statements import Statement
from triton_rag.rag.model import Candidate, Retrieved
from triton_rag.text.words import words

_AGGREGATE = re.compile(
    r"\b(how (many|often)|number of|count|total|sum|altogether|combined|overall|average|the mean|median"
    r"|percentage|proportion|most(?! recent)|(?<!at )least|top|rank\w*|max(imum)?|min(imum)?"
    r"|best|worst|priciest|(high|low|larg|small|bigg|great|few|old|new|young|earli"
    r"|long|short|cheap|dear|fast|slow)est)\b",
    re.IGNORECASE,
)
_COLUMN = re.compile(r"([^|:]+): ")
# A year heads a column, and is no row's value.
_NUMBER = re.compile(r"(?<![\w.,-])(?!(?:19|20)\d\d\b)\d+(?:[.,]\d+)*(?![\w-])")
_RULE = " | "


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
        table
        for candidate in found.by_row().values()
        for table, row in _rows(candidate)
        if table in tables and row not in sent and len(wanted & terms(row)) >= best
    }
    torn = [(source, row) for source in sources for table, row in _rows(source) if table in rivals]
    if not torn:
        return None
    # A total that a row states need not be worked out.
    stated = " ".join(row for _, row in torn if sent[row] == best).casefold()
    aggregates = any(word[0].casefold() not in stated for word in _AGGREGATE.finditer(asked))
    leads = torn[0][0] is sources[0]
    return "needed" if aggregates and leads else "possibly needed" if aggregates or leads else None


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

"""The blocks that readers make of a file. `writing` turns them into text, in one way for all formats."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from triton_rag.documents.inline import Run, cell_text
from triton_rag.documents.tables.cells import Cell, Row, plain, spread, with_value

# A string stays as it is written.
Text = str | Sequence[Run]


@dataclass(slots=True)
class Paragraph:
    text: Text
    # A list item's bullet or number. Empty for its further paragraphs, and None outside a list.
    marker: str | None = None
    depth: int = 0


@dataclass(slots=True)
class Heading:
    """Level 0 is a title, and so is level 1 at the very start."""

    text: Text
    level: int
    marker: str | None = None
    # The heading as it stands in the text, where that differs. Empty if it only starts a section.
    written: str | None = None


@dataclass(slots=True)
class Lines:
    """Code, or a shape on a slide: a line a block, kept together, and cut only at line ends."""

    blocks: Iterable["Node"]
    # True for a table that stays as it is drawn, whose title may stand above it.
    titled: bool = False


@dataclass(slots=True)
class Table:
    rows: Sequence[Row]
    # Whether it has a header, for formats that tell.
    headed: bool | None = None
    caption: str = ""
    # If it is unclear which header a value has: how many of the first rows go beside each other one.
    unlabelled: int | None = None
    # True if it goes on from the table on the page before, whose title it then has.
    continues: bool = False


@dataclass(slots=True)
class Sheet:
    """Cells that may hold several tables, above or beside each other."""

    rows: Iterable[Row]
    # How many were left out.
    hidden_rows: int = 0
    # Whether `1.234` is likely to be over a thousand.
    decimal_comma: bool = False


@dataclass(slots=True)
class Note:
    """A footnote, anchored to the run that cites it."""

    mark: str
    blocks: Sequence["Node"]


@dataclass(slots=True)
class Margin:
    """A running header or footer. Each of its lines is written once."""

    text: Text


@dataclass(slots=True)
class Page:
    number: int
    blocks: Iterable["Node"]


@dataclass(slots=True)
class Attachment:
    """Another file's blocks, whose headings go below `level`."""

    blocks: Iterable["Node"]
    level: int


Node = Paragraph | Heading | Lines | Table | Sheet | Note | Margin | Page | Attachment


class TableCell(NamedTuple):
    """A cell that holds blocks. It spans as a `Cell` does."""

    blocks: Sequence[Node] = ()
    columns: int = 1
    rows: int = 1
    header: bool = False
    # Of a sheet's number, written plainly.
    value: str = ""

    def flat(self) -> Cell:
        text = cell_text(runs_of(self.blocks), header=self.header)
        return Cell(with_value(text, self.value) if self.value and text else text, self.columns, self.rows)


def named_sheet(name: str, rows: Sequence[Row], drawn: Sequence[Node], hidden_rows: int) -> list[Node]:
    """Nothing if it is blank."""
    has_text = any(cell and cell.strip() for row in rows for cell in row) or is_shown(runs_of(drawn))
    return [Heading(name, 2), Sheet(rows, hidden_rows), *drawn] if has_text else []


def verbatim(text: str, *, titled: bool = False) -> Lines:
    return Lines([Paragraph(text)], titled)


def table_of(rows: Sequence[Sequence[TableCell]], caption: str = "") -> Iterator[Node]:
    """A table and the notes that it cites, or only the cells' blocks if it just arranges the page."""
    blocks = [block for row in rows for cell in row for block in cell.blocks]
    is_line = len(rows) == 1 and 1 < len(blocks) <= len(rows[0]) and all(map(_is_plain, blocks))
    if any(isinstance(block, Table) for block in blocks) or (len(rows) < 2 and not is_line):
        yield from blocks
        return
    yield Table(list(spread(map(TableCell.flat, row) for row in rows)), False if is_line else None, caption)
    yield from anchored(list(runs_of(blocks)))


def runs_of(blocks: Iterable[Node]) -> Iterator[Run]:
    """The blocks as one text, a line each, as a cell or a note needs them. Notes stay anchored."""
    for block in blocks:
        match block:
            case Paragraph(text) | Heading(text):
                runs = [Run(text)] if isinstance(text, str) else text
                if block.marker and is_shown(runs):
                    yield Run(f"{block.marker} ")
                yield from (run._replace(anchored=()) if run.anchored else run for run in runs)
                yield Run("\n")
                yield from runs_of(anchored(runs))
            case Table(rows) | Sheet(rows):
                yield from (Run(f"{plain(row)}\n") for row in rows)
            case Lines(inner) | Page(_, inner) | Attachment(inner):
                yield from runs_of(inner)
            case _:
                yield Run(anchored=(block,))


def anchored(text: Text) -> list[Node]:
    """The notes, text boxes and figures that follow a text."""
    return [] if isinstance(text, str) else [each for run in text if not run.struck for each in run.anchored]


def is_shown(runs: Iterable[Run]) -> bool:
    return any(run.text.strip() and not run.struck for run in runs)


def _is_plain(block: Node) -> bool:
    return isinstance(block, Paragraph) and block.marker is None

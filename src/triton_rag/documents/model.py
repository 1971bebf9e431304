"""What the readers produce and the index consumes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from triton_rag.errors import RagError


@dataclass(frozen=True)
class Section:
    """A stretch of a document's text under one heading, on one page."""

    start: int
    end: int
    heading: str = ""
    page: int | None = None


@dataclass(frozen=True)
class Block:
    """A list, table or code block in a document's text."""

    start: int
    end: int
    # A table's title or period. Each passage of a table that has to be split gets it as its last heading.
    title: str = ""
    # True for code and for tables drawn with bars, which are better cut at a line end than at a full stop.
    by_line: bool = False


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    # Unique in its table, in any case.
    name: str
    kind: Literal["text", "number", "date"]
    # The commonest values of text. Of numbers and dates, the least and the greatest, written plainly.
    examples: tuple[str, ...]
    distinct: int
    # The currencies or percent signs that its numbers have.
    units: tuple[str, ...] = ()
    # Its numbers are stored times ten to this power, so that sums of money are exact.
    decimals: int = 0


class DataTable(msgspec.Struct, frozen=True, kw_only=True):
    """Describes a table whose rows can be queried."""

    # Its sheet and its title. A CSV file may have neither.
    name: str
    # Without the rows of totals.
    rows: int
    columns: tuple[Column, ...]
    # Its place among the document's tables, and in the document's text.
    number: int = 0
    start: int = 0
    end: int = 0
    # A sentence for each reason why it may lack rows.
    gaps: tuple[str, ...] = ()


class TableData(msgspec.Struct, frozen=True):
    tables: tuple[DataTable, ...]
    # An SQLite file with their rows.
    database: bytes
    # The stretches of text with the later rows of very long tables, which get keywords but no vectors.
    unembedded: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Document:
    id: str
    title: str
    text: str
    # What the file itself says (a record's metadata, front matter). JSON values only.
    metadata: dict[str, Any] = field(default_factory=dict)
    # In order. If there are none, the headings that the text itself shows divide it.
    sections: tuple[Section, ...] = ()
    # In order. Those that the text itself shows in Markdown's way need not be listed.
    blocks: tuple[Block, ...] = ()
    data: TableData | None = None


@dataclass(frozen=True)
class SourceFile:
    path: Path
    # The path below the folder given, with forward slashes.
    id: str
    size: int
    mtime_ns: int
    # From the path and from sidecar files, so it can change while the file does not.
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    """A file, folder or record that was left out, and why."""

    id: str
    cause: str


@dataclass(frozen=True)
class LostLine(Problem):
    """A line that could not be decoded, so any record may have been in it, or after it."""


@dataclass(frozen=True)
class TextlessRecord(Problem):
    record_id: str
    metadata: dict[str, Any]


LOCKED = "locked with a password; save a copy without one"


class UnreadableFile(RagError):
    """Scanned, locked, corrupt, blank or over a limit. The message is the cause."""

    def __init__(self, cause: str, metadata: dict[str, Any] | None = None) -> None:
        super().__init__(cause)
        # What the file did say of itself, such as front matter with no text after it.
        self.metadata = metadata or {}


def cannot_read(error: OSError) -> UnreadableFile:
    return UnreadableFile(f"cannot be read: {error.strerror or error}")


class EmptyFile(UnreadableFile):
    """It was read, and holds no text. Unlike a corrupt file, it loses its earlier text in the index."""


class LockedFile(UnreadableFile):
    """It needs a password or a key, so its earlier text is hidden from everyone."""

"""A segment's SQLite file: the files that were read, their documents, and the passages."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from triton_rag.store.arrays import blocks
from triton_rag.store.disk import is_tiny
from triton_rag.store.upgrade import upgrade_tables
from triton_rag.types import Passage

STORE_FILE = "passages.sqlite"

# Kept as SQLite's `user_version`. When it rises, `upgrade_tables` gives earlier segments what they lack.
STORE_VERSION = 3

SCHEMA = f"""
PRAGMA user_version = {STORE_VERSION};
CREATE TABLE files (
    number INTEGER PRIMARY KEY, path BLOB, id TEXT, stamp TEXT, checksum TEXT, metadata BLOB, problems BLOB
);
CREATE TABLE documents (
    number INTEGER PRIMARY KEY, file INTEGER, key TEXT UNIQUE, id TEXT, title TEXT,
    own_metadata BLOB, metadata BLOB, access BLOB, digest BLOB, first_row INTEGER, row_count INTEGER
);
CREATE TABLE passages (
    row INTEGER PRIMARY KEY, document INTEGER, heading TEXT, text TEXT,
    start INTEGER, stop INTEGER, page INTEGER, digest BLOB, gap TEXT, continues INTEGER
);
CREATE TABLE terms (
    key TEXT, kind TEXT, value, first INTEGER, stop INTEGER, PRIMARY KEY (key, kind, value)
) WITHOUT ROWID;
CREATE TABLE data (document INTEGER PRIMARY KEY, file TEXT, tables BLOB);
CREATE INDEX files_by_id ON files (id);
CREATE INDEX documents_by_id ON documents (id);
CREATE INDEX documents_by_file ON documents (file);
"""
_AMONG = "IN (SELECT value FROM json_each(?))"


class FileRecord(NamedTuple):
    number: int
    # Empty for an upload.
    path: bytes
    id: str
    # Size and times. While it stays the same, the file is not opened.
    stamp: str | None
    # Of the file's bytes, or the stamp of a huge file. None makes the next build read the file again.
    checksum: str | None
    # JSON: what the path and the sidecars say.
    metadata: bytes
    # JSON: the records that were left out.
    problems: bytes
    # Not stored: the position of its segment among those that are open together.
    segment: int = 0


class DocumentRecord(NamedTuple):
    number: int
    file: int
    key: str
    id: str
    title: str
    # These three are JSON.
    own_metadata: bytes
    metadata: bytes
    access: bytes
    # Of the title, the passages and the tables.
    digest: bytes
    first_row: int
    row_count: int
    segment: int = 0


class Store:
    """Holds the file open, so it outlives its folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        tiny = is_tiny(folder / STORE_FILE)
        uri = ":memory:" if tiny else f"{(folder / STORE_FILE).absolute().as_uri()}?mode=ro&immutable=1"
        self._db = sqlite3.connect(uri, uri=True, check_same_thread=False)
        if tiny:
            self._db.deserialize((folder / STORE_FILE).read_bytes())
        self._lock = threading.Lock()
        # Reading must work on a full disk.
        self._db.execute("PRAGMA temp_store = MEMORY")
        upgrade_tables(self._db)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Safe from any thread."""
        with self._lock:
            return self._db.execute(sql, parameters).fetchall()

    def stream(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator[Any]:
        """For a store that only one thread uses."""
        return self._db.execute(sql, parameters)

    def passages(self, rows: Sequence[int]) -> list[Passage]:
        found = self.query(
            "SELECT id, title, heading, text, start, stop, page, metadata, gap, continues "
            "FROM (SELECT key AS place, value AS wanted FROM json_each(?)) "
            "CROSS JOIN passages ON row = wanted JOIN documents ON number = document ORDER BY place",
            [_listed(rows)],
        )
        return [
            Passage(
                doc_id=doc_id,
                title=title,
                heading=heading,
                text=text,
                start=start,
                end=end,
                page=page,
                metadata=msgspec.json.decode(metadata),
                gap=gap,
                continues=bool(continues),
            )
            for doc_id, title, heading, text, start, end, page, metadata, gap, continues in found
        ]

    def data(self, document: int) -> list[tuple[str, bytes]]:
        """If the document has tables: the name of the file with their rows, and their description in JSON."""
        return self.query("SELECT file, tables FROM data WHERE document = ?", [document])

    def all_data(self) -> list[tuple[int, str, str, bytes]]:
        """The first row, id and title of each document that has tables, and their description in JSON."""
        return self.query(
            "SELECT first_row, id, title, tables FROM data "
            "JOIN documents ON number = document WHERE row_count"
        )

    def names(self) -> list[tuple[int, str, str, Any]]:
        """Each document's first row, id and title, and the `date` in its metadata."""
        date = "json_extract(CAST(metadata AS TEXT), '$.date')"
        return self.query(f"SELECT first_row, id, title, {date} FROM documents WHERE row_count")

    def keys(self, numbers: Iterable[int]) -> list[str]:
        return [
            key
            for (key,) in self.query(f"SELECT key FROM documents WHERE number {_AMONG}", [_listed(numbers)])
        ]

    def common_keys(self, other: "Store") -> list[str]:
        """The cost depends on the smaller of the two."""
        small, large = sorted([self, other], key=lambda each: each.query("SELECT max(number) FROM documents"))
        return [key for _, key, _ in large.find(key for (key,) in small.query("SELECT key FROM documents"))]

    def find(self, keys: Iterable[str]) -> list[tuple[int, str, bytes]]:
        """Returns the number, key and digest of each document that has one of these keys."""
        return self.query(f"SELECT number, key, digest FROM documents WHERE key {_AMONG}", [_listed(keys)])

    def close(self) -> None:
        self._db.close()


def insert(db: sqlite3.Connection, table: str, rows: Iterable[Sequence[Any]]) -> None:
    """Faster than `executemany`, which lets go of the interpreter's lock for each row."""
    for block in blocks(rows, 32):
        values = ",".join([f"({','.join('?' * len(block[0]))})"] * len(block))
        db.execute(f"INSERT INTO {table} VALUES {values}", list(chain.from_iterable(block)))


def _listed(values: Iterable[object]) -> str:
    return msgspec.json.encode(list(values)).decode()

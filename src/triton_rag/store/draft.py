"""Writes the store of a segment that is being built."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from triton_rag.documents.model import TableData
from triton_rag.store.contents import Contents
from triton_rag.store.disk import digest, link_or_copy
from triton_rag.store.manifest import Segment
from triton_rag.store.permissions import Access, document_key, label_of
from triton_rag.store.segment import table_file
from triton_rag.store.tables import SCHEMA, STORE_FILE, DocumentRecord, FileRecord, insert
from triton_rag.types import Passage, searchable_text

_ROWS_THAT_WAIT = 1024
encode = msgspec.json.Encoder(order="sorted").encode


class DocumentText(NamedTuple):
    """A document's passages as they are stored. Workers make these, since one process writes them all."""

    key: str
    id: str
    title: str
    digest: bytes
    # As `Contents.passages` gives them.
    rows: list[tuple[Any, ...]]
    # The name of the file with its tables, their description, and that file's bytes.
    data: tuple[str, bytes, bytes] | None


def document_text(passages: Sequence[Passage], data: TableData | None = None) -> DocumentText:
    doc_id, title = passages[0].doc_id, passages[0].title
    rows = [
        (p.heading, p.text, p.start, p.end, p.page, _vector_digest(p, data), p.gap, p.continues)
        for p in passages
    ]
    whole = digest(encode([title, [row[:5] for row in rows]]))
    if tables := (digest(data.database).hex(), encode(data.tables), data.database) if data else None:
        # A value can change by less than its text shows.
        whole = digest(whole + tables[0].encode() + tables[1])
    return DocumentText(document_key(doc_id), doc_id, title, whole, rows, tables)


class SegmentDraft:
    """Documents come file by file, each either new or copied from another segment."""

    def __init__(self, folder: Path, *, with_text: bool = True) -> None:
        self.folder, self._with_text = folder, with_text
        self.files = self.documents = self.passages = 0
        self._file_start = (0, 0)
        # These wait to be inserted together. The documents are by key.
        self._documents, self._passages = dict[str, Sequence[Any]](), list[Sequence[Any]]()
        self._db = sqlite3.connect((folder / STORE_FILE).absolute().as_uri(), uri=True)
        # A draft that fails is thrown away, so it needs no journal.
        self._db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON;"
            f"PRAGMA cache_size = -64000; BEGIN; {SCHEMA}"
        )

    @property
    def db(self) -> sqlite3.Connection:
        """With all the rows so far."""
        insert(self._db, "documents", self._documents.values())
        insert(self._db, "passages", self._passages)
        self._documents, self._passages = {}, []
        return self._db

    def owner(self, key: str) -> int | None:
        """The number of the file that gave this document, if any has."""
        sql = "SELECT number, file FROM documents WHERE key = ?"
        found = self._documents.get(key) or self._db.execute(sql, [key]).fetchone()
        return found[1] if found else None

    def has_file(self, file: FileRecord) -> bool:
        sql = "SELECT 1 FROM files WHERE path = ? AND id = ?"
        return self.db.execute(sql, [file.path, file.id]).fetchone() is not None

    def add(self, text: DocumentText, metadata: tuple[bytes, bytes, bytes]) -> None:
        """Takes what `encode_metadata` returns."""
        if data := text.data:
            self._add_data(data[0], data[1], lambda path: path.write_bytes(data[2]))
        self._add_document((*text[:3], *metadata, text.digest), text.rows, len(text.rows))

    def copy(self, contents: Contents, document: DocumentRecord) -> None:
        store = contents.stores[document.segment]
        for file, tables in store.data(document.number):
            self._add_data(file, tables, partial(link_or_copy, table_file(store.folder, file)))
        self._add_document(document[2:9], contents.passages(document), document.row_count)

    def end_file(self, file: FileRecord) -> None:
        """Gives it the documents that came since the last file."""
        self._db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", [self.files, *file[1:-1]])
        self.files += 1
        self._file_start = (self.documents, self.passages)

    def undo_file(self) -> None:
        self.documents, self.passages = self._file_start
        self.db.execute("DELETE FROM documents WHERE number >= ?", [self.documents])
        self.db.execute("DELETE FROM passages WHERE row >= ?", [self.passages])
        undone = self.db.execute(
            "SELECT file FROM data GROUP BY file HAVING min(document) >= ?", [self.documents]
        )
        for (file,) in undone.fetchall():
            table_file(self.folder, file).unlink(missing_ok=True)
        self.db.execute("DELETE FROM data WHERE document >= ?", [self.documents])

    def as_segment(self) -> Segment:
        """Describes what the draft holds so far, so that `Contents` can read it."""
        self.db.commit()
        path, rows = str(self.folder.absolute()), self.passages
        return Segment(path=path, rows=rows, documents=self.documents, passages=rows)

    def records(self, condition: str = "true") -> Iterator[DocumentRecord]:
        sql = f"SELECT *, 0 FROM main.documents WHERE {condition} ORDER BY number"
        return map(DocumentRecord._make, self.db.execute(sql))

    def metadata_runs(self) -> Iterator[tuple[bytes, int, int]]:
        """Yields the metadata, first number and count of each run of documents that have the same."""
        first = 0
        for (metadata,), run in groupby(
            self.db.execute("SELECT metadata FROM main.documents ORDER BY number")
        ):
            yield metadata, first, (count := sum(1 for _ in run))
            first += count

    def file(self, number: int) -> FileRecord:
        return FileRecord(*self.db.execute("SELECT * FROM files WHERE number = ?", [number]).fetchone())

    def set_metadata(self, document: DocumentRecord, metadata: dict[str, Any]) -> None:
        self.db.execute(
            "UPDATE documents SET metadata = ? WHERE number = ?", [encode(metadata), document.number]
        )

    def heading_and_text(self, row: int) -> tuple[str, str]:
        return self.db.execute("SELECT heading, text FROM main.passages WHERE row = ?", [row]).fetchone()

    def texts(self) -> Iterator[tuple[bytes, str]]:
        """The digest and searchable text of each passage that is to be embedded, in order."""
        for passage_digest, title, heading, text in self.db.execute(
            "SELECT p.digest, title, heading, text "
            "FROM passages p CROSS JOIN documents ON number = document WHERE p.digest NOT NULL ORDER BY row"
        ):
            yield passage_digest, searchable_text(title, heading, text)

    def unembedded_rows(self) -> list[int]:
        return [
            row for (row,) in self.db.execute("SELECT row FROM passages WHERE digest IS NULL ORDER BY row")
        ]

    def finish(self) -> None:
        self.db.execute("CREATE INDEX passages_by_digest ON passages (digest)")
        self.db.commit()

    def close(self) -> None:
        self._db.close()

    def _add_data(self, file: str, tables: bytes, write: Callable[[Path], object]) -> None:
        """Gives the next document its tables."""
        self.db.execute("INSERT INTO data VALUES (?, ?, ?)", [self.documents, file, tables])
        if self._with_text and not (path := table_file(self.folder, file)).exists():
            path.parent.mkdir(exist_ok=True)
            write(path)

    def _add_document(self, columns: Sequence[Any], passages: Iterable[Sequence[Any]], count: int) -> None:
        """The columns are those of a `DocumentRecord`, from its key to its digest."""
        number, first = self.documents, self.passages
        rows = ((place, number, *row) for place, row in enumerate(passages, first) if self._with_text)
        assert columns[0] not in self._documents
        self._documents[columns[0]] = (number, self.files, *columns, first, count)
        self.documents, self.passages = number + 1, first + count
        if len(self._passages) + count < _ROWS_THAT_WAIT and self._with_text:
            self._passages += rows
        else:
            insert(self.db, "passages", rows)


def with_metadata(document: DocumentRecord, own: dict[str, Any], metadata: dict[str, Any]) -> DocumentRecord:
    own_metadata, merged, access = encode_metadata(own, metadata)
    return document._replace(own_metadata=own_metadata, metadata=merged, access=access)


def _vector_digest(passage: Passage, data: TableData | None) -> bytes | None:
    if data and any(start <= passage.start < end for start, end in data.unembedded):
        return None
    return digest(searchable_text(passage.title, passage.heading, passage.text).encode())


def encode_metadata(own: dict[str, Any], metadata: dict[str, Any]) -> tuple[bytes, bytes, bytes]:
    return encode(own), encode(metadata), encode(Access(label_of(metadata), label_of(own)))

"""Writes the store of a segment that is being built."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from triton_rag.documents.model import TableData
from triton_rag.store.contents import Contents
from triton_rag.store.disk import digest, link_or_copy
from triton_rag.store.manifest import Segment
from triton_rag.store.permissions import Access, document_key, label_of
from triton_rag.store.segment import table_file
from triton_rag.store.tables import SCHEMA, STORE_FILE, DocumentRecord, FileRecord
from triton_rag.types import Passage, searchable_text

encode = msgspec.json.Encoder(order="sorted").encode


class SegmentDraft:
    """Documents come file by file, each either new or copied from another segment."""

    def __init__(self, folder: Path, *, with_text: bool = True) -> None:
        self.folder, self._with_text = folder, with_text
        self.files = self.documents = self.passages = 0
        self._file_start = (0, 0)
        self.db = sqlite3.connect((folder / STORE_FILE).absolute().as_uri(), uri=True)
        # A draft that fails is thrown away, so it needs no journal.
        self.db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON;"
            f"PRAGMA cache_size = -64000; BEGIN; {SCHEMA}"
        )

    def owner(self, key: str) -> int | None:
        """The number of the file that gave this document, if any has."""
        found = self.db.execute("SELECT file FROM documents WHERE key = ?", [key]).fetchone()
        return found[0] if found else None

    def has_file(self, file: FileRecord) -> bool:
        sql = "SELECT 1 FROM files WHERE path = ? AND id = ?"
        return self.db.execute(sql, [file.path, file.id]).fetchone() is not None

    def add(
        self,
        passages: Sequence[Passage],
        own: dict[str, Any],
        metadata: dict[str, Any],
        data: TableData | None = None,
    ) -> None:
        doc_id, title = passages[0].doc_id, passages[0].title
        contents = [(p.heading, p.text, p.start, p.end, p.page) for p in passages]
        rows = (
            (*content, _vector_digest(p, data), p.gap, p.continues)
            for content, p in zip(contents, passages, strict=True)
        )
        names = (document_key(doc_id), doc_id, title)
        whole = digest(encode([title, contents]))
        if data:
            file, tables = digest(data.database).hex(), encode(data.tables)
            self._add_data(file, tables, lambda path: path.write_bytes(data.database))
            # A value can change by less than its text shows.
            whole = digest(whole + file.encode() + tables)
        self._add_document(
            DocumentRecord(0, 0, *names, *_encoded(own, metadata), whole, 0, len(passages)), rows
        )

    def copy(self, contents: Contents, document: DocumentRecord) -> None:
        store = contents.stores[document.segment]
        for file, tables in store.data(document.number):
            self._add_data(file, tables, partial(link_or_copy, table_file(store.folder, file)))
        self._add_document(document, contents.passages(document))

    def end_file(self, file: FileRecord) -> None:
        """Gives it the documents that came since the last file."""
        self.db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", [self.files, *file[1:-1]])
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

    def records(self) -> Iterator[DocumentRecord]:
        return map(DocumentRecord._make, self.db.execute("SELECT *, 0 FROM main.documents ORDER BY number"))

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
        self.db.close()

    def _add_data(self, file: str, tables: bytes, write: Callable[[Path], object]) -> None:
        """Gives the next document its tables."""
        self.db.execute("INSERT INTO data VALUES (?, ?, ?)", [self.documents, file, tables])
        if self._with_text and not (path := table_file(self.folder, file)).exists():
            path.parent.mkdir(exist_ok=True)
            write(path)

    def _add_document(self, document: DocumentRecord, passages: Iterable[Sequence[Any]]) -> None:
        rows = (
            (self.passages + n, self.documents, *row) for n, row in enumerate(passages) if self._with_text
        )
        self.db.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        placed = document._replace(number=self.documents, file=self.files, first_row=self.passages)
        self.db.execute("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", placed[:-1])
        self.documents += 1
        self.passages += document.row_count


def with_metadata(document: DocumentRecord, own: dict[str, Any], metadata: dict[str, Any]) -> DocumentRecord:
    own_metadata, merged, access = _encoded(own, metadata)
    return document._replace(own_metadata=own_metadata, metadata=merged, access=access)


def _vector_digest(passage: Passage, data: TableData | None) -> bytes | None:
    if data and any(start <= passage.start < end for start, end in data.unembedded):
        return None
    return digest(searchable_text(passage.title, passage.heading, passage.text).encode())


def _encoded(own: dict[str, Any], metadata: dict[str, Any]) -> tuple[bytes, bytes, bytes]:
    return encode(own), encode(metadata), encode(Access(label_of(metadata), label_of(own)))

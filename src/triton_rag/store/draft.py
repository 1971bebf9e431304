"""Writes the store of a segment that is being built."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from triton_rag.store.contents import Contents
from triton_rag.store.disk import digest
from triton_rag.store.permissions import Access, document_key, label_of
from triton_rag.store.recipe import Tuning
from triton_rag.store.segment import Segment
from triton_rag.store.tables import SCHEMA, STORE_FILE, DocumentRecord, FileRecord
from triton_rag.text.paths import path_words
from triton_rag.types import Passage, searchable_text

encode = msgspec.json.Encoder(order="sorted").encode


class SegmentDraft:
    """Documents come file by file, each either new or copied from another segment."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = self.documents = self.passages = 0
        self._file_start = (0, 0)
        self.db = sqlite3.connect((folder / STORE_FILE).absolute().as_uri(), uri=True)
        # A draft that fails is thrown away, so it needs no journal.
        self.db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON;"
            f"PRAGMA cache_size = -16000; BEGIN; {SCHEMA}"
        )

    def owner(self, key: str) -> int | None:
        """The number of the file that gave this document, if any has."""
        found = self.db.execute("SELECT file FROM documents WHERE key = ?", [key]).fetchone()
        return found[0] if found else None

    def file_path(self, number: int) -> bytes:
        return self.db.execute("SELECT path FROM files WHERE number = ?", [number]).fetchone()[0]

    def has_file(self, file: FileRecord) -> bool:
        sql = "SELECT 1 FROM files WHERE path = ? AND id = ?"
        return self.db.execute(sql, [file.path, file.id]).fetchone() is not None

    def add(self, passages: Sequence[Passage], own: dict[str, Any], metadata: dict[str, Any]) -> None:
        doc_id, title = passages[0].doc_id, passages[0].title
        contents = [(p.heading, p.text, p.start, p.end, p.page) for p in passages]
        rest = [
            (digest(searchable_text(title, p.heading, p.text).encode()), p.gap, p.continues) for p in passages
        ]
        self.db.executemany(
            "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            ((self.passages + i, self.documents, *contents[i], *rest[i]) for i in range(len(passages))),
        )
        names = (document_key(doc_id), doc_id, title)
        content = digest(encode([title, contents]))
        self._add_document(DocumentRecord(0, 0, *names, *_encoded(own, metadata), content, 0, len(passages)))

    def copy(self, contents: Contents, document: DocumentRecord) -> None:
        store, first = contents.stores[document.segment], document.first_row
        rows = store.stream(
            f"SELECT row + ?, ?, heading, text, start, stop, page, digest, {store.structure_columns} "
            "FROM passages WHERE row >= ? AND row < ?",
            [self.passages - first, self.documents, first, first + document.row_count],
        )
        self.db.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        self._add_document(document)

    def end_file(self, file: FileRecord) -> None:
        """Gives it the documents that came since the last file."""
        self.db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", [self.files, *file[1:-1]])
        self.files += 1
        self._file_start = (self.documents, self.passages)

    def undo_file(self) -> None:
        self.documents, self.passages = self._file_start
        self.db.execute("DELETE FROM documents WHERE number >= ?", [self.documents])
        self.db.execute("DELETE FROM passages WHERE row >= ?", [self.passages])

    def as_segment(self) -> Segment:
        """Describes what the draft holds so far, so that `Contents` can read it."""
        self.db.commit()
        path, rows = str(self.folder.absolute()), self.passages
        return Segment(
            path=path,
            seal="",
            reading="",
            index=Tuning("flat"),
            rows=rows,
            documents=self.documents,
            passages=rows,
        )

    def texts(self) -> Iterator[tuple[bytes, str]]:
        """Each passage's digest and searchable text, in order."""
        for passage_digest, title, heading, text in self.db.execute(
            "SELECT p.digest, title, heading, text "
            "FROM passages p CROSS JOIN documents ON number = document ORDER BY row"
        ):
            yield passage_digest, searchable_text(title, heading, text)

    def keyword_texts(self) -> Iterator[str]:
        """These have the path's words too. The vectors do not, so that a file that moves keeps them."""
        for doc_id, title, heading, text in self.db.execute(
            "SELECT id, title, heading, text "
            "FROM passages CROSS JOIN documents ON number = document ORDER BY row"
        ):
            yield f"{path_words(doc_id)}\n{searchable_text(title, heading, text)}"

    def finish(self) -> None:
        self.db.execute("CREATE INDEX passages_by_digest ON passages (digest)")
        self.db.commit()

    def close(self) -> None:
        self.db.close()

    def _add_document(self, document: DocumentRecord) -> None:
        placed = document._replace(number=self.documents, file=self.files, first_row=self.passages)
        self.db.execute("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", placed[:-1])
        self.documents += 1
        self.passages += document.row_count


def with_metadata(document: DocumentRecord, own: dict[str, Any], metadata: dict[str, Any]) -> DocumentRecord:
    own_metadata, merged, access = _encoded(own, metadata)
    return document._replace(own_metadata=own_metadata, metadata=merged, access=access)


def _encoded(own: dict[str, Any], metadata: dict[str, Any]) -> tuple[bytes, bytes, bytes]:
    return encode(own), encode(metadata), encode(Access(label_of(metadata), label_of(own)))

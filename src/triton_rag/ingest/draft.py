"""Writes the store of a release that is being built."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from triton_rag.index.access.permissions import Access, document_key, label_of
from triton_rag.index.storage.disk import digest
from triton_rag.index.storage.store import (
    SCHEMA,
    STORE_FILE,
    DocumentRecord,
    FileRecord,
    Store,
    read_only_uri,
)
from triton_rag.types import Passage, searchable_text

encode = msgspec.json.Encoder(order="sorted").encode


class Changes(NamedTuple):
    """Counts of documents. `moved` ones are the same, but come from another file."""

    added: int = 0
    changed: int = 0
    removed: int = 0
    moved: int = 0


class ReleaseDraft:
    """Documents come file by file, each either new or copied from the `base` release."""

    def __init__(self, folder: Path, base: Store | None) -> None:
        self.folder, self.base = folder, base
        self.files = self.documents = self.passages = 0
        self._file_start = (0, 0)
        self.db = sqlite3.connect((folder / STORE_FILE).absolute().as_uri(), uri=True)
        # A draft that fails is thrown away, so it needs no journal.
        self.db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON;"
            f"PRAGMA cache_size = -16000; {SCHEMA}"
        )
        if base:
            self.db.execute("ATTACH ? AS base", [read_only_uri(base.folder)])

    def owner(self, key: str) -> int | None:
        """The number of the file that gave this document, if any has."""
        found = self.db.execute("SELECT file FROM main.documents WHERE key = ?", [key]).fetchone()
        return found[0] if found else None

    def file_path(self, number: int) -> bytes:
        return self.db.execute("SELECT path FROM main.files WHERE number = ?", [number]).fetchone()[0]

    def has_file(self, file: FileRecord) -> bool:
        sql = "SELECT 1 FROM main.files WHERE path = ? AND id = ?"
        return self.db.execute(sql, [file.path, file.id]).fetchone() is not None

    def add(self, passages: Sequence[Passage], own: dict[str, Any], metadata: dict[str, Any]) -> None:
        doc_id, title = passages[0].doc_id, passages[0].title
        contents = [(p.heading, p.text, p.start, p.end, p.page) for p in passages]
        rest = [
            (digest(searchable_text(title, p.heading, p.text).encode()), p.gap, p.continues) for p in passages
        ]
        self.db.executemany(
            "INSERT INTO main.passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            ((self.passages + i, self.documents, *contents[i], *rest[i]) for i in range(len(passages))),
        )
        self._add_document(doc_id, title, own, metadata, digest(encode([title, contents])), len(passages))

    def copy(self, document: DocumentRecord, own: dict[str, Any], metadata: dict[str, Any]) -> None:
        assert self.base is not None
        first, count = document.first_row, document.row_count
        self.db.execute(
            "INSERT INTO main.passages SELECT row + ?, ?, heading, text, start, stop, page, digest, "
            f"{self.base.structure_columns} FROM base.passages WHERE row >= ? AND row < ?",
            [self.passages - first, self.documents, first, first + count],
        )
        self._add_document(document.id, document.title, own, metadata, document.digest, count)

    def end_file(self, file: FileRecord) -> None:
        """Gives it the documents that came since the last file."""
        self.db.execute("INSERT INTO main.files VALUES (?, ?, ?, ?, ?, ?, ?)", [self.files, *file[1:]])
        self.files += 1
        self._file_start = (self.documents, self.passages)

    def undo_file(self) -> None:
        self.documents, self.passages = self._file_start
        self.db.execute("DELETE FROM main.documents WHERE number >= ?", [self.documents])
        self.db.execute("DELETE FROM main.passages WHERE row >= ?", [self.passages])

    def changes(self) -> Changes:
        if self.base is None:
            return Changes(added=self.documents)
        common, same, in_place = self.db.execute(
            "SELECT count(*), total((d.digest, d.own_metadata, d.metadata) = "
            "(b.digest, b.own_metadata, b.metadata)), total((df.path, df.id) = (bf.path, bf.id)) "
            "FROM main.documents d JOIN base.documents b USING (key) "
            "JOIN main.files df ON df.number = d.file JOIN base.files bf ON bf.number = b.file"
        ).fetchone()
        [(before,)] = self.base.query("SELECT count(*) FROM documents")
        return Changes(self.documents - common, common - int(same), before - common, common - int(in_place))

    def texts(self) -> Iterator[tuple[bytes, str]]:
        """Each passage's digest and searchable text, in order."""
        for passage_digest, title, heading, text in self.db.execute(
            "SELECT p.digest, title, heading, text "
            "FROM main.passages p CROSS JOIN main.documents ON number = document ORDER BY row"
        ):
            yield passage_digest, searchable_text(title, heading, text)

    def finish(self) -> None:
        self.db.execute("CREATE INDEX main.passages_by_digest ON passages (digest)")
        self.db.commit()

    def close(self) -> None:
        self.db.close()

    def _add_document(
        self,
        doc_id: str,
        title: str,
        own: dict[str, Any],
        metadata: dict[str, Any],
        content: bytes,
        rows: int,
    ) -> None:
        names = (self.documents, self.files, document_key(doc_id), doc_id, title)
        access = Access(label_of(metadata), label_of(own))
        self.db.execute(
            "INSERT INTO main.documents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [*names, encode(own), encode(metadata), encode(access), content, self.passages, rows],
        )
        self.documents += 1
        self.passages += rows

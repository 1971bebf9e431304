"""The files and documents of several segments, without those that are marked as deleted."""

import heapq
import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path
from typing import Any, Self

from triton_rag.store.segment import ORIGINALS, Segment
from triton_rag.store.tables import DocumentRecord, FileRecord, Store, read_only_uri

_FILES_IN_USE = """
SELECT *, ? FROM files f WHERE EXISTS (
    SELECT 1 FROM documents d WHERE d.file = f.number AND d.number NOT IN (SELECT value FROM json_each(?))
) ORDER BY id, number
"""


class Contents:
    """For one thread. A file counts for as long as one of its documents does."""

    def __init__(self, root: Path, segments: Sequence[Segment]) -> None:
        self.root, self.segments = root, tuple(segments)
        self._deleted = [frozenset(segment.deleted) for segment in segments]
        with ExitStack() as opened:
            self.stores = [opened.enter_context(closing(Store(root / each.path))) for each in segments]
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def files(self) -> Iterator[FileRecord]:
        """Yields the files in order of id."""
        streams = (
            map(FileRecord._make, store.stream(_FILES_IN_USE, [position, json.dumps(segment.deleted)]))
            for position, (segment, store) in enumerate(zip(self.segments, self.stores, strict=True))
        )
        return heapq.merge(*streams, key=lambda file: file.id)

    def files_with_id(self, file_id: str) -> list[FileRecord]:
        files = [
            FileRecord._make(row) for rows in self._select("files WHERE id = ?", file_id) for row in rows
        ]
        return [file for file in files if any(self.documents(file))]

    def file_of(self, document: DocumentRecord) -> FileRecord:
        [row] = self.stores[document.segment].query("SELECT * FROM files WHERE number = ?", [document.file])
        return FileRecord._make((*row, document.segment))

    def documents(self, file: FileRecord) -> Iterator[DocumentRecord]:
        sql = "SELECT *, ? FROM documents WHERE file = ? ORDER BY number"
        return self._in_use(self.stores[file.segment].stream(sql, [file.segment, file.number]))

    def is_whole(self, file: FileRecord) -> bool:
        """Whether none of the file's documents is deleted."""
        numbers = self.stores[file.segment].stream(
            "SELECT number FROM documents WHERE file = ?", [file.number]
        )
        return self._deleted[file.segment].isdisjoint(number for (number,) in numbers)

    def document(self, key: str) -> DocumentRecord | None:
        return next(
            self._in_use(row for rows in self._select("documents WHERE key = ?", key) for row in rows), None
        )

    def documents_from(self, first_id: str) -> Iterator[DocumentRecord]:
        """Yields the documents in order of id, from this one on."""
        streams = map(self._in_use, self._select("documents WHERE id >= ? ORDER BY id", first_id))
        return heapq.merge(*streams, key=lambda document: document.id)

    def segments_storing(self, key: str) -> list[Segment]:
        """Returns the segments that store a document's text, even if it is marked as deleted."""
        found = zip(self.segments, self._select("documents WHERE key = ?", key), strict=True)
        return [segment for segment, rows in found if any(rows)]

    def original(self, file: FileRecord) -> Path:
        return self.stores[file.segment].folder / ORIGINALS / str(file.checksum)

    def without(self, documents: Iterable[DocumentRecord]) -> tuple[Segment, ...]:
        """Returns the segments with these documents marked as deleted. One that has none left is dropped."""
        gone: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for document in documents:
            gone[document.segment][document.number] = document.row_count
        marked = (
            segment.without(gone[position], sum(gone[position].values())) if position in gone else segment
            for position, segment in enumerate(self.segments)
        )
        return tuple(segment for segment in marked if segment.documents)

    def common_keys(self, other: "Contents") -> list[str]:
        """Returns the keys of the documents that both have."""
        keys = set()
        for pair in product(self.segments, other.segments):
            small, large = (self.root / segment.path for segment in sorted(pair, key=lambda each: each.rows))
            with closing(sqlite3.connect(read_only_uri(small), uri=True)) as db:
                db.execute("ATTACH ? AS large", [read_only_uri(large)])
                rows = db.execute("SELECT key FROM main.documents CROSS JOIN large.documents USING (key)")
                keys |= {key for (key,) in rows}
        return sorted(key for key in keys if self.document(key) and other.document(key))

    def _select(self, rest: str, value: str) -> Iterator[Iterator[Any]]:
        for position, store in enumerate(self.stores):
            yield store.stream(f"SELECT *, ? FROM {rest}", [position, value])

    def _in_use(self, rows: Iterable[Any]) -> Iterator[DocumentRecord]:
        documents = map(DocumentRecord._make, rows)
        return (each for each in documents if each.number not in self._deleted[each.segment])

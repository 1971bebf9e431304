"""The files and documents of several segments, without those that are marked as deleted."""

import heapq
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import groupby, product
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

from triton_rag.store.manifest import Segment
from triton_rag.store.segment import ORIGINALS
from triton_rag.store.tables import DocumentRecord, FileRecord, Store

_FILES_IN_USE = """
SELECT *, ? FROM files f WHERE EXISTS (
    SELECT 1 FROM documents d WHERE d.file = f.number AND d.number NOT IN (SELECT value FROM json_each(?))
) ORDER BY id, number
"""
_VERSIONS = """
SELECT key, d.id, digest, access, own_metadata, d.metadata, path, f.id, iif(d.id = f.id, checksum, NULL)
FROM documents d CROSS JOIN files f ON f.number = d.file
WHERE d.number {} (SELECT value FROM json_each(?)) ORDER BY key
"""


class Version(NamedTuple):
    """What tells one stored text of a document from another."""

    key: str
    id: str
    digest: bytes
    access: bytes
    own_metadata: bytes
    metadata: bytes
    path: bytes
    file_id: str
    # Of its file, if the file is this one document.
    checksum: str | None

    @property
    def content(self) -> object:
        return self.digest, self.own_metadata, self.metadata

    @property
    def place(self) -> object:
        return self.path, self.file_id

    @property
    def marks(self) -> set[bytes | str]:
        """These show it under another id. A new name may change the title, and so the digest."""
        return {self.digest, self.checksum or self.digest}


class Contents:
    """For one thread. Of two documents with one id, that of the earlier segment counts."""

    def __init__(self, segments: Sequence[Segment], folders: Iterable[Path]) -> None:
        self.segments = tuple(segments)
        self._deleted = [frozenset(segment.deleted) for segment in segments]
        with ExitStack() as opened:
            self.stores = [opened.enter_context(closing(Store(folder))) for folder in folders]
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def is_uploaded(self, record: DocumentRecord | FileRecord) -> bool:
        return self.segments[record.segment].holds_uploads

    def files(self) -> Iterator[FileRecord]:
        """Yields the files in order of id. A file counts for as long as one of its documents does."""
        streams = (
            map(FileRecord._make, store.stream(_FILES_IN_USE, [position, json.dumps(segment.deleted)]))
            for position, (segment, store) in enumerate(zip(self.segments, self.stores, strict=True))
        )
        return heapq.merge(*streams, key=attrgetter("id"))

    def files_with_id(self, file_id: str) -> list[FileRecord]:
        files = (
            FileRecord._make(row) for rows in self._select("files WHERE id = ?", file_id) for row in rows
        )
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
        found = (row for rows in self._select("documents WHERE key = ?", key) for row in rows)
        return next(self._in_use(found), None)

    def documents_from(self, first_id: str) -> Iterator[DocumentRecord]:
        """Yields the documents in order of id, from this one on."""
        streams = map(self._in_use, self._select("documents WHERE id >= ? ORDER BY id", first_id))
        in_order = heapq.merge(*streams, key=attrgetter("id"))
        return (next(same) for _, same in groupby(in_order, attrgetter("id")))

    def stored(self, key: str, file_id: str | None = None) -> list[DocumentRecord]:
        """Returns the documents with this key or from this file, even those that are marked as deleted."""
        rest = "documents WHERE key = ? OR file IN (SELECT number FROM files WHERE id = ?)"
        return [DocumentRecord._make(row) for rows in self._select(rest, key, file_id) for row in rows]

    def stored_versions(self) -> Iterator[Version]:
        """Yields every document, even those that are marked as deleted."""
        return (version for store in self.stores for version in _versions(store, "NOT IN", ()))

    def passages(self, document: DocumentRecord) -> Iterator[Any]:
        """Yields its rows of the table `passages`, without their own and the document's number."""
        columns = "heading, text, start, stop, page, digest, gap, continues"
        return self.stores[document.segment].stream(
            f"SELECT {columns} FROM passages WHERE row >= ? AND row < ? ORDER BY row",
            [document.first_row, document.first_row + document.row_count],
        )

    def original(self, file: FileRecord) -> Path:
        return self.stores[file.segment].folder / ORIGINALS / str(file.checksum)

    def without(self, documents: Iterable[DocumentRecord]) -> tuple[Segment, ...]:
        """Returns the segments with these documents marked as deleted. One that has none left is dropped."""
        gone: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for document in documents:
            if document.number not in self._deleted[document.segment]:
                gone[document.segment][document.number] = document.row_count
        marked = (
            segment.without(gone[position], sum(gone[position].values())) if position in gone else segment
            for position, segment in enumerate(self.segments)
        )
        return tuple(segment for segment in marked if segment.documents)

    def common_documents(self, other: "Contents") -> list[DocumentRecord]:
        """Returns those of these documents whose ids the other contents have too."""
        pairs = product(self.stores, other.stores)
        keys = sorted({key for ours, theirs in pairs for key in ours.common_keys(theirs)})
        return [document for key in keys if other.document(key) and (document := self.document(key))]

    def differences(self, new: "Contents") -> Iterator[tuple[Version | None, Version | None]]:
        """Pairs what only these contents store with what only the new ones do, by key.

        The cost depends only on how much they differ.
        """
        sides = (self._only_here(new, 0), new._only_here(self, 1))
        for _, tagged in groupby(heapq.merge(*sides[0], *sides[1]), itemgetter(0)):
            versions = {side: version for _, side, version in tagged}
            yield versions.get(0), versions.get(1)

    def _only_here(self, other: "Contents", side: int) -> list[Iterator[tuple[str, int, Version]]]:
        deleted_there = {segment.seal: set(segment.deleted) for segment in other.segments}
        streams = (
            _versions(store, "IN", deleted_there[segment.seal] - deleted)
            if segment.seal in deleted_there
            else _versions(store, "NOT IN", deleted)
            for segment, store, deleted in zip(self.segments, self.stores, self._deleted, strict=True)
        )
        return [((version.key, side, version) for version in stream) for stream in streams]

    def _select(self, rest: str, *values: object) -> Iterator[Iterator[Any]]:
        for position, store in enumerate(self.stores):
            yield store.stream(f"SELECT *, ? FROM {rest}", [position, *values])

    def _in_use(self, rows: Iterable[Any]) -> Iterator[DocumentRecord]:
        documents = map(DocumentRecord._make, rows)
        return (each for each in documents if each.number not in self._deleted[each.segment])


def _versions(store: Store, test: str, numbers: Iterable[int]) -> Iterator[Version]:
    return map(Version._make, store.stream(_VERSIONS.format(test), [json.dumps(list(numbers))]))

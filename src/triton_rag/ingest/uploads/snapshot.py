"""One moment of a collection's documents, as one caller may see them."""

import heapq
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import NamedTuple, Self

import msgspec

from triton_rag.store.collection import CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.disk import Corrupt
from triton_rag.store.manifest import read_manifest, verify
from triton_rag.store.permissions import (
    Access,
    Label,
    PermissionLedger,
    admits,
    document_key,
    read_ledger,
    version_key,
)
from triton_rag.store.pointer import Uploads
from triton_rag.store.segment import Segment
from triton_rag.store.tables import DocumentRecord


class Viewer(NamedTuple):
    # None skips every rule.
    groups: Collection[str] | None
    unlabelled_groups: Label

    def may_see(self, label: Label) -> bool:
        return self.groups is None or admits(label, self.groups, self.unlabelled_groups)


class Found(NamedTuple):
    record: DocumentRecord
    uploaded: bool

    @property
    def label(self) -> Label:
        return msgspec.json.decode(self.record.access, type=Access).label


class Snapshot:
    """For one thread. It is empty if the collection does not exist."""

    def __init__(self, folder: CollectionFolder, viewer: Viewer) -> None:
        self.folder, self.viewer = folder, viewer
        self.pointer = pointer = folder.pointer()
        self.manifest = read_manifest(folder.release(pointer.release)) if pointer else None
        self.uploads = pointer.uploads if pointer else Uploads()
        with ExitStack() as opened:
            self.uploaded = opened.enter_context(Contents(folder.path, self.uploads.segments))
            self.sources = Contents(folder.path, self.manifest.segments if self.manifest else ())
            opened.enter_context(self.sources)
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def contents_of(self, found: Found) -> Contents:
        return self.uploaded if found.uploaded else self.sources

    def document(self, doc_id: str) -> Found | None:
        if record := self.uploaded.document(key := document_key(doc_id)):
            return Found(record, uploaded=True)
        record = None if key in self.uploads.shadowed else self.sources.document(key)
        return Found(record, uploaded=False) if record else None

    def named(self, name: str) -> list[Found]:
        """Returns the document with this id and the records of the file with this id, visible or not."""
        document = self.document(name)
        return ([document] if document else []) + self.records_of(name)

    def records_of(self, name: str) -> list[Found]:
        """Returns the documents that the file with this id holds under other ids, visible or not."""
        found = []
        files = [(file, True) for file in self.uploaded.files_with_id(name)]
        for file, uploaded in files or [(file, False) for file in self.sources.files_with_id(name)]:
            records = (self.uploaded if uploaded else self.sources).documents(file)
            found += [Found(record, uploaded) for record in records if record.id != name]
        return found

    def documents_from(self, first_id: str) -> Iterator[Found]:
        """Yields every document in order of id, visible or not."""
        mirrored = (
            each for each in self.sources.documents_from(first_id) if each.key not in self.uploads.shadowed
        )
        return heapq.merge(
            (Found(record, uploaded=False) for record in mirrored),
            (Found(record, uploaded=True) for record in self.uploaded.documents_from(first_id)),
            key=lambda found: found.record.id,
        )

    def shadowed(self) -> list[Found]:
        """Returns the sources' documents that give way to an upload."""
        records = filter(None, map(self.sources.document, self.uploads.shadowed))
        return [Found(record, uploaded=False) for record in records]

    def in_any_release(self) -> Iterator[Found]:
        """Yields the documents of every kept release, visible or not. The caller holds the build lock."""
        seen: set[Segment] = set()
        for release in map(self.folder.release, self.folder.release_ids()):
            try:
                segments = set(read_manifest(release).segments) - seen
                with Contents(self.folder.path, list(segments)) as contents:
                    yield from (Found(record, uploaded=False) for record in contents.documents_from(""))
                seen |= segments
            except (Corrupt, OSError, sqlite3.DatabaseError):
                # A corrupt release is never served, so it can be skipped. An intact one must not be.
                with suppress(Corrupt):
                    verify(release)
                    raise

    def is_visible(self, found: Found) -> bool:
        labels, record = [found.label], found.record
        if not found.uploaded:
            limits = map(self._ledger.documents.get, (record.key, version_key(record.key, record.digest)))
            labels += [limit.label for limit in limits if limit]
        return all(map(self.viewer.may_see, labels))

    @cached_property
    def _ledger(self) -> PermissionLedger:
        return read_ledger(self.folder.permissions)

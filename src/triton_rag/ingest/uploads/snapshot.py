"""One moment of a collection's documents, as one caller may see them."""

import unicodedata
from collections.abc import Iterable
from typing import Self

from msgspec.structs import replace

from triton_rag.search.visibility import Viewer
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.permissions import document_key
from triton_rag.store.state import State
from triton_rag.store.tables import DocumentRecord, FileRecord


class Snapshot:
    """For one thread. An upload comes before a source's document with the same id."""

    def __init__(self, folder: CollectionFolder, state: State, viewer: Viewer) -> None:
        self.name, self.state, self.viewer = folder.name, state, viewer
        self.contents = folder.open([*state.uploads.segments, *(state.live.segments if state.live else ())])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.contents.__exit__()

    def documents(self, doc_id: str) -> list[DocumentRecord]:
        """Returns the documents with this id in any spelling, visible or not."""
        return [found for name in spellings(doc_id) if (found := self.contents.document(document_key(name)))]

    def files(self, name: str) -> list[FileRecord]:
        files = [file for each in spellings(name) for file in self.contents.files_with_id(each)]
        return list(filter(self.contents.is_uploaded, files)) or files

    def records_of(self, name: str) -> list[DocumentRecord]:
        """Returns the documents that the file with this id holds under other ids, visible or not."""
        return [
            each for file in self.files(name) for each in self.contents.documents(file) if each.id != file.id
        ]

    def named(self, name: str) -> list[DocumentRecord]:
        return self.documents(name) + self.records_of(name)

    def is_visible(self, document: DocumentRecord) -> bool:
        segment = self.contents.segments[document.segment]
        return self.viewer.may_see_document(document, segment, self.state.permissions)

    def without(self, uploaded: Iterable[DocumentRecord]) -> State:
        uploads = self.state.uploads
        left = tuple(segment for segment in self.contents.without(uploaded) if segment.holds_uploads)
        removals = uploads.removals + (left != uploads.segments)
        return replace(self.state, uploads=replace(uploads, segments=left, removals=removals))


def spellings(name: str) -> list[str]:
    """Returns the name itself, then its other forms. macOS writes é as two code points, and others as one."""
    return list(dict.fromkeys([name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]))

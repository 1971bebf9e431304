"""One moment of a collection's documents, as one caller may see them."""

import unicodedata
from collections.abc import Iterable

from triton_rag.search.visibility import Viewer
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.permissions import document_key
from triton_rag.store.state import State
from triton_rag.store.tables import DocumentRecord, FileRecord


class Snapshot(Contents):
    """For one thread. An upload comes before a source's document with the same id."""

    def __init__(self, folder: CollectionFolder, state: State, viewer: Viewer) -> None:
        self.name, self.state, self.viewer = folder.name, state, viewer
        segments = [*state.uploads.segments, *(state.live.segments if state.live else ())]
        super().__init__(segments, map(folder.locate, segments))

    def spelled(self, doc_id: str) -> list[DocumentRecord]:
        """Returns the documents with this id in any spelling, visible or not."""
        return [found for name in spellings(doc_id) if (found := self.document(document_key(name)))]

    def files_named(self, name: str) -> list[FileRecord]:
        files = [file for each in spellings(name) for file in self.files_with_id(each)]
        return list(filter(self.is_uploaded, files)) or files

    def records_of(self, name: str) -> list[DocumentRecord]:
        """Returns the documents that the file with this id holds under other ids, visible or not."""
        return [
            each for file in self.files_named(name) for each in self.documents(file) if each.id != file.id
        ]

    def named(self, name: str) -> list[DocumentRecord]:
        return self.spelled(name) + self.records_of(name)

    def is_visible(self, document: DocumentRecord) -> bool:
        segment = self.segments[document.segment]
        return self.viewer.may_see_document(document, segment, self.state.permissions)

    def state_without(self, uploaded: Iterable[DocumentRecord]) -> State:
        return self.state.after_removal(each for each in self.without(uploaded) if each.holds_uploads)


def spellings(name: str) -> list[str]:
    """Returns the name itself, then its other forms. macOS writes é as two code points, and others as one."""
    return list(dict.fromkeys([name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]))

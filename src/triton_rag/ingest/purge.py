"""Erases a document. Segments never change, so each one that stores it is replaced by one that does not."""

import logging
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from triton_rag.errors import RagError
from triton_rag.feedback.log import QuestionLog
from triton_rag.ingest.segments import SegmentPlan, merge
from triton_rag.ingest.sources.copies import forget_fetched
from triton_rag.ingest.uploads.compaction import merge_uploads
from triton_rag.ingest.uploads.snapshot import spellings
from triton_rag.settings.index import IndexSettings
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.manifest import SOURCES, Manifest, Segment
from triton_rag.store.permissions import NOBODY, document_key
from triton_rag.store.state import State, release_id
from triton_rag.store.tables import DocumentRecord

_COPIES_IN_A_WARNING = 10
_log = logging.getLogger(__name__)


@dataclass
class PurgeSummary:
    collection: str
    document: str
    # Maps the id of each release that held the document to the id of its replacement.
    replaced: dict[str, str] = field(default_factory=dict)
    # Corrupt releases are deleted, because we cannot tell whether they hold the document.
    deleted: list[str] = field(default_factory=list)
    # Other ids with the same content, such as a moved file's old id. They are not purged.
    copies: list[str] = field(default_factory=list)
    # Whether an upload with this id was stored, even one that had been deleted.
    uploaded: bool = False
    # How many entries of the question log were erased.
    logged_questions: int = 0


def purge_document(folder: CollectionFolder, doc_id: str) -> PurgeSummary:
    """Erases a document, or an uploaded file of records. If it is interrupted, a second run finishes it."""
    purge = _Purge(folder, doc_id)
    with folder.writing():
        found = purge.run()
        # A build, a write or a merge that was cut short may have left it behind.
        folder.erase_leftovers()
        forget_fetched(folder, doc_id)
    summary = purge.summary
    # This comes last, so that a broken log cannot keep the document in the index.
    summary.logged_questions = QuestionLog(folder.path.parent.parent).erase_documents(folder.name, purge.ids)
    if not found and not summary.logged_questions:
        raise RagError(
            f"no release of collection {folder.name!r} holds a document {doc_id!r}, and no upload; "
            "give its `doc_id` as `triton-rag search` shows it"
        )
    if summary.copies:
        _log.warning(
            "The same content stays under %d other id(s), such as %s; run `triton-rag purge` on each",
            len(summary.copies),
            ", ".join(map(repr, summary.copies[:_COPIES_IN_A_WARNING])),
        )
    return summary


class _Purge:
    def __init__(self, folder: CollectionFolder, doc_id: str) -> None:
        self.summary = PurgeSummary(folder.name, doc_id)
        self._folder, self._names = folder, spellings(doc_id)
        self._keys = list(map(document_key, self._names))
        # With those of an uploaded file's records.
        self.ids = set(self._names)

    def run(self) -> bool:
        """Returns whether there was anything to erase."""
        folder, summary = self._folder, self.summary
        with folder.working():
            state = folder.hold(lambda state: state.uploads.segments)
            self.ids |= {each.id for segment in state.uploads.segments for each in self._stored(segment)}
            # What is served is hidden first, since checking the releases reads all of them.
            if is_hidden := any(map(self._may_store, state.segments)):
                folder.commit(self._hidden)
            folder.verify(state.live.segments if state.live else ())
            whole = [each for each in state.releases if each is state.live or folder.is_whole(each.segments)]
            summary.deleted = [each.id for each in state.releases if each not in whole]
            if not (is_hidden or summary.deleted):
                return False
            summary.uploaded = any(map(self._stored, state.uploads.segments))
            summary.copies = self._copies(replace(state, releases=tuple(whole)).segments)
            rewritten: dict[Segment, list[Segment]] = {}
            releases = tuple(self._replacement(release, rewritten) for release in whole)
            folder.commit(lambda state: replace(self._hidden(state), releases=releases))
        with folder.working():
            state = folder.hold(lambda state: state.uploads.segments)
            for segment in filter(self._stored, state.uploads.segments):
                merge_uploads(folder, state, [segment], IndexSettings(kind=segment.index.kind))
        return True

    def _stored(self, segment: Segment) -> list[DocumentRecord]:
        """Returns what the segment has of it, even if that is marked as deleted."""
        with self._folder.open([segment]) as contents:
            files = self._names if segment.holds_uploads else [None] * len(self._keys)
            return [each for pair in zip(self._keys, files, strict=True) for each in contents.stored(*pair)]

    def _may_store(self, segment: Segment) -> bool:
        try:
            return bool(self._stored(segment))
        except (OSError, sqlite3.DatabaseError):
            return True

    def _without(self, segment: Segment) -> tuple[Segment, ...]:
        with self._folder.open([segment]) as contents:
            return contents.without(self._stored(segment))

    def _hidden(self, state: State) -> State:
        return replace(
            state.after_removal(
                each for segment in state.uploads.segments for each in self._without(segment)
            ),
            permissions=state.permissions | dict.fromkeys(self._keys, NOBODY),
            purges=state.purges | dict.fromkeys(self._keys, time.time()),
            sync=replace(state.sync, problems=tuple(p for p in state.sync.problems if p.id not in self.ids)),
        )

    def _copies(self, segments: Sequence[Segment]) -> list[str]:
        with self._folder.open(list({each.path: each for each in segments}.values())) as contents:
            marks = {
                mark for each in contents.stored_versions() if each.key in self._keys for mark in each.marks
            }
            return sorted({each.id for each in contents.stored_versions() if each.marks & marks} - self.ids)

    def _replacement(self, old: Manifest, rewritten: dict[Segment, list[Segment]]) -> Manifest:
        if not (storing := set(filter(self._stored, old.segments))):
            return old
        for segment in storing - rewritten.keys():
            settings = IndexSettings(kind=segment.index.kind, min_recall=old.recipe.min_recall)
            plan = SegmentPlan(SOURCES, segment.reading, settings, is_added=False)
            rewritten[segment] = [merge(self._folder, [left], plan) for left in self._without(segment)]
        # It keeps the old number, and so its place in the history.
        self.summary.replaced[old.id] = new_id = release_id(old.number)
        segments = tuple(each for segment in old.segments for each in rewritten.get(segment, [segment]))
        return replace(old, id=new_id, segments=segments)

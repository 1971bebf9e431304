"""Erases a document. Segments never change, so each one that stores it is replaced by one that does not."""

import logging
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from triton_rag.errors import RagError
from triton_rag.feedback.log import QuestionLog
from triton_rag.ingest.assembly import SegmentPlan
from triton_rag.ingest.comparing import marked
from triton_rag.ingest.merging import merge
from triton_rag.ingest.sources.copies import forget_fetched
from triton_rag.ingest.uploads.compaction import compaction_paused, merge_uploads
from triton_rag.ingest.uploads.workspace import remove_abandoned
from triton_rag.settings.index import IndexSettings
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.disk import Corrupt, digest
from triton_rag.store.layout import release_number
from triton_rag.store.manifest import Manifest, read_manifest, verify
from triton_rag.store.permissions import NOBODY, PermissionLedger, document_key, read_ledger
from triton_rag.store.pointer import Pointer
from triton_rag.store.segment import SOURCES, Segment

_COPIES_IN_A_WARNING = 10
_DOCUMENTS = """(
    SELECT key, d.id, digest, iif(d.id = f.id, checksum, NULL) AS checksum
    FROM documents d JOIN files f ON f.number = d.file
)"""
_MARKS = marked(_DOCUMENTS, "key, id")
_RECORDS = "SELECT d.id FROM files f JOIN documents d ON d.file = f.number WHERE f.id = ?"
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
    key, summary = document_key(doc_id), PurgeSummary(folder.name, doc_id)
    with folder.writing():
        # What is served is hidden first, since checking the releases reads all of them.
        marks = folder.reading(lambda: _marks(folder, folder.uploads().segments, key))
        in_file = folder.reading(lambda: _stored_records(folder, folder.uploads().segments, doc_id))
        summary.uploaded = bool(marks or in_file)
        if is_hidden := summary.uploaded or _is_served(folder, key):
            _hide(folder, doc_id, summary.uploaded)
        releases, summary.deleted = _survey(folder)
        holding = [manifest for manifest in releases if _storing(folder, manifest.segments, key)]
        if found := bool(holding or summary.deleted or summary.uploaded):
            stored = list({each.seal: each for manifest in releases for each in manifest.segments}.values())
            marks |= _marks(folder, stored, key)
            summary.copies = folder.reading(
                lambda: _copies(folder, [*stored, *folder.uploads().segments], marks, key)
            )
        if found and not is_hidden:
            _hide(folder, doc_id, is_uploaded=False)
        # A build, a write or a merge that was cut short may have left it behind.
        with compaction_paused(folder):
            folder.reading(lambda: _erase_upload(folder, doc_id))
            folder.forget_embeddings()
            forget_fetched(folder, doc_id)
            remove_abandoned(folder.path.parent)
        rewritten: dict[Segment, tuple[Segment, ...]] = {}
        for manifest in holding:
            summary.replaced[manifest.id] = _replace(folder, manifest, key, rewritten)
        for release_id in summary.deleted:
            folder.remove(release_id)
        folder.sweep()
    # This comes last, so that a broken log cannot keep the document in the index.
    erased = sorted({doc_id}.union(*in_file.values()))
    summary.logged_questions = QuestionLog(folder.path.parent.parent).erase_documents(folder.name, erased)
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


def _is_served(folder: CollectionFolder, key: str) -> bool:
    """Whether the live release stores the document. If it is too damaged to tell, a server may still."""
    live_id = folder.live_id()
    try:
        return bool(live_id and _storing(folder, read_manifest(folder.release(live_id)).segments, key))
    except (Corrupt, OSError, sqlite3.DatabaseError):
        return True


def _survey(folder: CollectionFolder) -> tuple[list[Manifest], list[str]]:
    """Returns the releases that are whole, and the ids of those that are corrupt."""
    whole, corrupt = [], []
    live_id = folder.live_id()
    for release_id in folder.release_ids():
        try:
            whole.append(verify(folder.release(release_id)))
        except Corrupt:
            if release_id == live_id:
                raise
            corrupt.append(release_id)
    return whole, corrupt


def _storing(folder: CollectionFolder, segments: tuple[Segment, ...], key: str) -> list[Segment]:
    with Contents(folder.path, segments) as contents:
        return contents.segments_storing(key)


def _stored_records(
    folder: CollectionFolder, segments: Sequence[Segment], name: str
) -> dict[Segment, list[str]]:
    """Returns the ids that each segment stores for the file with this id, even those marked as deleted."""
    with Contents(folder.path, segments) as contents:
        found = ([each for (each,) in store.query(_RECORDS, [name])] for store in contents.stores)
        return {segment: ids for segment, ids in zip(segments, found, strict=True) if ids}


def _without(folder: CollectionFolder, segments: tuple[Segment, ...], key: str) -> tuple[Segment, ...]:
    with Contents(folder.path, segments) as contents:
        return contents.without(filter(None, [contents.document(key)]))


def _marks(folder: CollectionFolder, segments: Sequence[Segment], key: str) -> set[bytes | str]:
    with Contents(folder.path, segments) as contents:
        own = f"SELECT mark FROM ({_MARKS}) WHERE key = ?"
        return {mark for store in contents.stores for (mark,) in store.query(own, [key])}


def _copies(
    folder: CollectionFolder, segments: Sequence[Segment], marks: set[bytes | str], key: str
) -> list[str]:
    with Contents(folder.path, segments) as contents:
        others = f"SELECT id FROM ({_MARKS}) WHERE mark = ? AND key != ?"
        found = (store.query(others, [mark, key]) for store in contents.stores for mark in marks)
        return sorted({name for rows in found for (name,) in rows})


def _hide(folder: CollectionFolder, doc_id: str, is_uploaded: bool) -> None:
    """Hides the document from running servers at once."""
    key = document_key(doc_id)

    def delete(pointer: Pointer | None) -> Pointer:
        assert pointer is not None
        with Contents(folder.path, pointer.uploads.segments) as uploaded:
            records = [each for file in uploaded.files_with_id(doc_id) for each in uploaded.documents(file)]
            records += filter(None, [uploaded.document(key)])
            left = pointer.uploads.after_removal(uploaded.without(records), {each.key for each in records})
        return replace(pointer, uploads=left)

    folder.write_ledger(PermissionLedger(read_ledger(folder.permissions).documents | {key: NOBODY}))
    if is_uploaded:
        folder.commit(delete)


def _erase_upload(folder: CollectionFolder, doc_id: str) -> None:
    # This also removes a segment that a killed write left behind.
    with folder.committing():
        segments = folder.uploads().segments
    for segment in {
        *_storing(folder, segments, document_key(doc_id)),
        *_stored_records(folder, segments, doc_id),
    }:
        merge_uploads(folder, [segment], IndexSettings(kind=segment.index.kind))


def _replace(
    folder: CollectionFolder, old: Manifest, key: str, rewritten: dict[Segment, tuple[Segment, ...]]
) -> str:
    # The replacement keeps the old number, and so its place in the history. Its suffix is not random, so that
    # a second run finds it.
    new_id = f"{release_number(old.id):06}-{digest(f'{old.id} {key}'.encode()).hex()[:8]}"
    if not folder.release(new_id).exists():
        for segment in set(_storing(folder, old.segments, key)) - rewritten.keys():
            rewritten[segment] = _rewrite(folder, segment, key, old.recipe.min_recall)
        segments = tuple(each for segment in old.segments for each in rewritten.get(segment, [segment]))
        folder.add_release(replace(old, id=new_id, segments=segments))
    if folder.live_id() == old.id:
        folder.make_live(new_id)
    folder.remove(old.id)
    return new_id


def _rewrite(folder: CollectionFolder, segment: Segment, key: str, min_recall: float) -> tuple[Segment, ...]:
    """Returns the segment's replacement, or nothing if it has no other document."""
    if not (remaining := _without(folder, (segment,), key)):
        return ()
    plan = SegmentPlan(SOURCES, segment.reading, segment.index.kind, min_recall)
    with Contents(folder.path, remaining) as contents:
        written = merge(contents, built := folder.new_scratch(), plan)
    folder.add(built, written.path)
    return (written,)

"""Erases a document. Releases never change, so each one that holds it is replaced by one that does not."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

import msgspec

from triton_rag.errors import RagError
from triton_rag.index.access.permissions import NOBODY, PermissionLedger, document_key, read_ledger
from triton_rag.index.storage.arrays import Vectors, map_vectors
from triton_rag.index.storage.collection import CollectionFolder, release_number
from triton_rag.index.storage.disk import Corrupt, digest
from triton_rag.index.storage.manifest import Manifest, verify
from triton_rag.index.storage.store import MARKS, DocumentRecord, Store
from triton_rag.ingest.assembly import assemble
from triton_rag.ingest.draft import ReleaseDraft, encode
from triton_rag.ingest.progress import ProgressBars

_BLOCK = 16_384
_COPIES_IN_A_WARNING = 10
_MARKS = MARKS.format("main")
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


def purge_document(folder: CollectionFolder, doc_id: str) -> PurgeSummary:
    """Erases a document from every release. If it is interrupted, running it again finishes the work."""
    key, summary = document_key(doc_id), PurgeSummary(folder.name, doc_id)
    with folder.writing():
        holding, summary.deleted = _survey(folder, key)
        # A build that was killed or held back may have embedded it.
        folder.forget_embeddings()
        if not holding and not summary.deleted:
            raise RagError(
                f"no release of collection {folder.name!r} holds a document {doc_id!r}; "
                "give its `doc_id` as `triton-rag search` shows it"
            )
        summary.copies = _copies(folder, key, summary.deleted)
        if summary.copies:
            _log.warning(
                "The same content stays under %d other id(s), such as %s; run `triton-rag purge` on each",
                len(summary.copies),
                ", ".join(map(repr, summary.copies[:_COPIES_IN_A_WARNING])),
            )
        # This hides it from running servers at once.
        folder.write_ledger(PermissionLedger(read_ledger(folder.permissions).documents | {key: NOBODY}))
        for manifest, document in holding:
            summary.replaced[manifest.id] = _replace(folder, manifest, document)
        for release_id in summary.deleted:
            folder.remove(release_id)
    return summary


def _survey(folder: CollectionFolder, key: str) -> tuple[list[tuple[Manifest, DocumentRecord]], list[str]]:
    holding, corrupt = [], []
    live_id = folder.live_id()
    for release_id in folder.release_ids():
        try:
            manifest = verify(folder.release(release_id))
        except Corrupt:
            if release_id == live_id:
                raise
            corrupt.append(release_id)
            continue
        with closing(Store(folder.release(release_id))) as store:
            if document := store.document(key):
                holding.append((manifest, document))
    return holding, corrupt


def _copies(folder: CollectionFolder, key: str, corrupt: list[str]) -> list[str]:
    with ExitStack() as cleanup:
        whole = [release_id for release_id in folder.release_ids() if release_id not in corrupt]
        stores = [cleanup.enter_context(closing(Store(folder.release(each)))) for each in whole]
        own = f"SELECT mark FROM ({_MARKS}) WHERE key = ?"
        marks = {mark for store in stores for (mark,) in store.query(own, [key])}
        others = f"SELECT id FROM ({_MARKS}) WHERE mark = ? AND key != ?"
        return sorted(
            {name for store in stores for mark in marks for (name,) in store.query(others, [mark, key])}
        )


def _replace(folder: CollectionFolder, old: Manifest, document: DocumentRecord) -> str:
    # The replacement keeps the old number, and so its place in the history. Its suffix is not random, so that
    # a second run finds it.
    new_id = f"{release_number(old.id):06}-{digest(f'{old.id} {document.key}'.encode()).hex()[:8]}"
    if not folder.release(new_id).exists():
        with (
            closing(Store(folder.release(old.id))) as store,
            closing(ReleaseDraft(folder.new_scratch(), store)) as draft,
        ):
            _copy_without(document, store, draft)
            assemble(
                draft,
                _vectors_without(document, map_vectors(store.folder, old.encoder.dimensions)),
                ProgressBars(),
                release_id=new_id,
                collection=old.collection,
                previous=old.previous,
                encoder=old.encoder,
                inputs=old.recipe,
                created=old.created,
            )
        folder.add(draft.folder, new_id)
    if folder.live_id() == old.id:
        folder.make_live(new_id)
    folder.remove(old.id)
    return new_id


def _copy_without(purged: DocumentRecord, store: Store, draft: ReleaseDraft) -> None:
    for file in store.files():
        before = draft.documents
        for document in store.documents(file):
            if document.number != purged.number:
                own, metadata = map(msgspec.json.decode, (document.own_metadata, document.metadata))
                draft.copy(document, own, metadata)
        if file.number != purged.file:
            draft.end_file(file)
        elif draft.documents > before:
            draft.end_file(file._replace(checksum=None, problems=encode([])))


def _vectors_without(purged: DocumentRecord, vectors: Vectors) -> Iterator[Vectors]:
    for part in (vectors[: purged.first_row], vectors[purged.first_row + purged.row_count :]):
        for start in range(0, len(part), _BLOCK):
            yield part[start : start + _BLOCK]

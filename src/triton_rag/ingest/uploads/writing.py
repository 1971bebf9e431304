"""Makes one write to a collection. Each ends in a single commit, so it happens wholly or not at all."""

import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from itertools import chain

from msgspec.structs import replace

from triton_rag.errors import AccessDenied, UnknownCollection
from triton_rag.ingest.assembly import SegmentPlan, assemble
from triton_rag.ingest.embedding import StoredVectors
from triton_rag.ingest.uploads import rules
from triton_rag.ingest.uploads.model import CannotWrite, CollectionBusy, PutResult, Upload
from triton_rag.ingest.uploads.parser import UploadParser
from triton_rag.ingest.uploads.putting import Put
from triton_rag.ingest.uploads.snapshot import Found, Snapshot, Viewer
from triton_rag.ingest.uploads.workspace import workspace
from triton_rag.search.approximate import choose_added_kind, choose_kind
from triton_rag.settings.index import IndexSettings
from triton_rag.store.collection import Busy, CollectionFolder
from triton_rag.store.draft import SegmentDraft
from triton_rag.store.manifest import Manifest
from triton_rag.store.permissions import document_key
from triton_rag.store.pointer import Pointer, Uploads
from triton_rag.store.recipe import BuildInputs
from triton_rag.store.segment import UPLOADS
from triton_rag.store.tables import DocumentRecord

# Takes the ids of the documents that a write is about to add, replace or remove. It may raise to stop it.
BeforeCommit = Callable[[list[str]], None]

# A server that follows a shared store holds the build lock for moments.
_PATIENCE_SECONDS = 2


class Writer:
    def __init__(
        self, folder: CollectionFolder, viewer: Viewer, settings: IndexSettings, before_commit: BeforeCommit
    ) -> None:
        self._folder, self._viewer, self._settings = folder, viewer, settings
        self._before_commit = before_commit

    def put(self, uploads: Sequence[Upload], parser: UploadParser) -> list[PutResult]:
        folder, results = self._folder, list[PutResult]()
        folder.begin_write()
        with workspace(folder.path.parent) as work, ExitStack() as opened:
            (built := work / "segment").mkdir()

            def look() -> tuple[Snapshot, StoredVectors]:
                snapshot = opened.enter_context(Snapshot(folder, self._viewer))
                return snapshot, StoredVectors(snapshot.uploaded)

            snapshot, stored = folder.reading(look)
            _require_encoder(snapshot, parser)
            draft = opened.enter_context(closing(SegmentDraft(built)))
            (put := Put(draft)).read(uploads, snapshot, parser)
            kind = choose_added_kind(self._settings, draft.passages)
            plan = SegmentPlan(UPLOADS, parser.fingerprint, kind, self._settings.min_recall)
            segment = assemble(draft, parser.vectors(draft.texts(), stored), plan)
            folder.stage(built, segment)

            def change(pointer: Pointer | None) -> Pointer:
                # The store took the last attempt, and only its reply was lost.
                if pointer and any(each.path == segment.path for each in pointer.uploads.segments):
                    return pointer
                with Snapshot(folder, self._viewer) as now:
                    _require_encoder(now, parser)
                    results[:], replaced = put.decide(now)
                    left = _without(now, replaced, [each for result in results for each in result.removed])
                self._before_commit(
                    [each for result in results for each in result.documents + result.removed]
                )
                if built.exists():
                    folder.add(built, segment.path)
                added = replace(left, encoder=parser.encoder.fingerprint, segments=(*left.segments, segment))
                return replace(pointer, uploads=added) if pointer else self._first_pointer(added, parser)

            folder.commit(change)
        return results

    def delete(self, name: str) -> list[str]:
        removed: list[str] = []

        def change(pointer: Pointer | None) -> Pointer:
            with existing(self._folder, self._viewer) as now:
                records = [found.record for found in rules.deletable(now, name)]
                removed[:] = [record.id for record in records]
                uploads = _without(now, records, removed)
            self._before_commit(removed)
            assert pointer is not None
            return replace(pointer, uploads=uploads)

        self._begin_on_existing(uploads_only=True)
        self._folder.commit(change)
        return removed

    def delete_collection(self) -> int:
        removed: list[str] = []

        def check() -> None:
            removed.clear()
            with existing(self._folder, self._viewer) as now:
                for found in chain(now.documents_from(""), now.shadowed()):
                    _require_sight(now, found)
                    removed.append(found.record.id)
                for found in now.in_any_release():
                    _require_sight(now, found)
            self._before_commit(removed)

        self._begin_on_existing(uploads_only=False)
        try:
            with self._folder.writing(_PATIENCE_SECONDS):
                self._folder.delete(check)
        except Busy:
            raise CollectionBusy(
                f"a command such as `index` is changing collection {self._folder.name!r}"
            ) from None
        return len(removed)

    def _begin_on_existing(self, *, uploads_only: bool) -> None:
        self._folder.begin_write(uploads_only=uploads_only)
        if not self._folder.pointer_file.exists():
            raise _unknown(self._folder)

    def _first_pointer(self, uploads: Uploads, parser: UploadParser) -> Pointer:
        """Creates the collection, with a release that has no sources."""
        recipe = BuildInputs(
            (), parser.fingerprint, choose_kind(self._settings, 0), self._settings.min_recall
        )
        manifest = Manifest(
            id=self._folder.next_id(),
            collection=self._folder.name,
            created=time.time(),
            previous=None,
            encoder=parser.encoder,
            recipe=recipe,
            segments=(),
        )
        self._folder.add_release(manifest, self._folder.new_commit_scratch())
        return Pointer(release=manifest.id, uploads=replace(uploads, collection_id=secrets.token_hex(8)))


def existing(folder: CollectionFolder, viewer: Viewer) -> Snapshot:
    if (snapshot := Snapshot(folder, viewer)).pointer is None:
        raise _unknown(folder)
    return snapshot


def _unknown(folder: CollectionFolder) -> UnknownCollection:
    return UnknownCollection(f"there is no collection {folder.name!r}")


def _without(snapshot: Snapshot, records: Sequence[DocumentRecord], freed_ids: Sequence[str]) -> Uploads:
    """Marks the records as deleted. `freed_ids` are those of them that get no new version."""
    if not records:
        return snapshot.uploads
    return snapshot.uploads.after_removal(
        snapshot.uploaded.without(records), set(map(document_key, freed_ids))
    )


def _require_sight(snapshot: Snapshot, found: Found) -> None:
    if not snapshot.is_visible(found):
        raise AccessDenied(f"collection {snapshot.folder.name!r} holds documents that the caller may not see")


def _require_encoder(snapshot: Snapshot, parser: UploadParser) -> None:
    if snapshot.manifest and snapshot.manifest.encoder.fingerprint != parser.encoder.fingerprint:
        raise CannotWrite(
            f"collection {snapshot.folder.name!r} was indexed with another encoder than this server's, "
            f"{snapshot.manifest.encoder.name}; restart the server with that pipeline"
        )

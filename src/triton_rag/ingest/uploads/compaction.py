"""Merges the uploads' segments, in the background or on request."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from triton_rag.errors import RagError
from triton_rag.ingest.assembly import SegmentPlan
from triton_rag.ingest.merging import is_fragmented, merge, worth_merging
from triton_rag.ingest.uploads.rewriting import Rewrite
from triton_rag.ingest.uploads.workspace import workspace
from triton_rag.search.approximate import choose_added_kind
from triton_rag.settings.index import IndexSettings
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.pointer import Pointer
from triton_rag.store.segment import SMALL_ROWS, UPLOADS, Segment, verify_segment

# Small and large segments are merged apart, so that small ones do not pile up during a long merge.
_TIERS = ("small", "large")
_POLL_SECONDS = 0.25
_QUIET_SECONDS = 5
_CLOSING_SECONDS = 2
_log = logging.getLogger(__name__)


def merge_uploads(folder: CollectionFolder, segments: Sequence[Segment], settings: IndexSettings) -> None:
    """Replaces some of the uploads' segments by one that lacks their deleted documents."""
    readings = {segment.reading for segment in segments}
    kind = choose_added_kind(settings, sum(segment.passages for segment in segments))
    plan = SegmentPlan(UPLOADS, readings.pop() if len(readings) == 1 else "", kind, settings.min_recall)
    for segment in segments:
        verify_segment(folder.path / segment.path)
    with workspace(folder.path.parent) as work, Contents(folder.path, segments) as inputs:
        (built := work / "segment").mkdir()
        rewrite = Rewrite(inputs, merge(inputs, built, plan), built)
        folder.stage(built, rewrite.segment)

        def change(pointer: Pointer | None) -> Pointer:
            if pointer is None:
                raise RagError(f"collection {folder.name!r} was deleted")
            return replace(pointer, uploads=rewrite.applied_to(pointer.uploads, folder))

        folder.commit(change)


def compact_uploads(folder: CollectionFolder, settings: IndexSettings) -> None:
    """Merges all of the uploads' segments."""

    def merge_all() -> None:
        if is_fragmented(segments := folder.uploads().segments):
            merge_uploads(folder, segments, settings)

    with compaction_paused(folder):
        folder.reading(merge_all)


@contextmanager
def compaction_paused(folder: CollectionFolder) -> Iterator[None]:
    """Waits for the background merges of this collection, and keeps new ones from starting."""
    with ExitStack() as held:
        for tier in _TIERS:
            held.enter_context(folder.lock(f"{tier}.lock"))
        yield


class Compactor:
    """Looks after the collections that this process has written to."""

    def __init__(self, open_folder: Callable[[str], CollectionFolder], settings: IndexSettings) -> None:
        self._open_folder, self._settings = open_folder, settings
        # For each tier: the collections to look at, with the time of their last write.
        self._written: dict[str, dict[str, float]] = {tier: {} for tier in _TIERS}
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._threads = [
            threading.Thread(target=self._keep_merging, args=[tier], name="compaction", daemon=True)
            for tier in _TIERS
        ]
        for thread in self._threads:
            thread.start()

    def note_write(self, collection: str) -> None:
        with self._lock:
            for written in self._written.values():
                written[collection] = time.monotonic()

    def close(self) -> None:
        """A merge that is cut short loses nothing."""
        self._closed.set()
        for thread in self._threads:
            thread.join(_CLOSING_SECONDS)

    def _keep_merging(self, tier: str) -> None:
        written = self._written[tier]
        while not self._closed.wait(_POLL_SECONDS):
            for collection, last_write in written.copy().items():
                is_quiet = time.monotonic() - last_write > _QUIET_SECONDS
                try:
                    is_done = not self._merge_once(collection, tier, is_quiet) and is_quiet
                except Exception as error:  # The next write brings another try.
                    _log.warning("Cannot compact collection %r: %s", collection, error)
                    is_done = True
                with self._lock:
                    if is_done and written[collection] == last_write:
                        del written[collection]

    def _merge_once(self, collection: str, tier: str, is_quiet: bool) -> bool:
        """Returns whether there was anything to merge."""
        folder = self._open_folder(collection)
        if self._closed.is_set() or not _due(folder, tier, is_quiet):
            return False
        with folder.lock(f"{tier}.lock"):

            def merge_due() -> None:
                folder.begin_write(uploads_only=True)
                if due := _due(folder, tier, is_quiet):
                    merge_uploads(folder, due, self._settings)

            folder.reading(merge_due)
        return True


def _due(folder: CollectionFolder, tier: str, is_quiet: bool) -> list[Segment]:
    is_small = tier == "small"
    segments = [each for each in folder.uploads().segments if (each.rows <= SMALL_ROWS) == is_small]
    due = worth_merging(segments)
    return [each for each in segments if each in due or (is_quiet and is_small and each.deleted)]

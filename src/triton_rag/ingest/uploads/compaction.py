"""Merges the uploads' segments, in the background or on request, while writes to them go on."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from triton_rag.ingest.segments import SegmentPlan, is_fragmented, merge, worth_merging
from triton_rag.settings.index import IndexSettings
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.manifest import SMALL_ROWS, UPLOADS, Segment
from triton_rag.store.state import State

_POLL_SECONDS = 0.25
_QUIET_SECONDS = 5
_CLOSING_SECONDS = 2
_log = logging.getLogger(__name__)


class Rewrite(NamedTuple):
    """`segment` has the documents that `inputs` had when the work began."""

    inputs: Contents
    segment: Segment

    def applied_to(self, state: State, folder: CollectionFolder) -> State:
        """Whatever has since been deleted, replaced or merged away is marked as deleted in the segment."""
        others, keys = {segment.path: segment for segment in state.uploads.segments}, list[str]()
        for before, store in zip(self.inputs.segments, self.inputs.stores, strict=True):
            now = others.pop(before.path, None) or before.emptied()
            keys += store.keys(set(now.deleted) - set(before.deleted))
        with folder.open([self.segment]) as written:
            remaining = written.without(filter(None, map(written.document, keys)))
        return state.with_upload_segments(*remaining, *others.values())


def merge_uploads(
    folder: CollectionFolder, held: State, segments: Sequence[Segment], settings: IndexSettings
) -> None:
    """Replaces some segments of a state, which the caller holds, by one without their deleted documents."""
    readings = {segment.reading for segment in segments}
    plan = SegmentPlan(UPLOADS, readings.pop() if len(readings) == 1 else "", settings)
    folder.verify(segments)
    with folder.open(segments) as inputs:
        rewrite = Rewrite(inputs, merge(folder, segments, plan))
        # After a purge, the new segment may store what has just been erased.
        folder.commit(
            lambda state: rewrite.applied_to(state, folder) if state.purges == held.purges else state
        )


def compact_uploads(folder: CollectionFolder, settings: IndexSettings) -> None:
    """Merges all of the uploads' segments."""
    with folder.working():
        state = folder.hold(lambda state: state.uploads.segments)
        if is_fragmented(state.uploads.segments):
            merge_uploads(folder, state, state.uploads.segments, settings)


class Compactor:
    """Looks after the collections that this process has written to.

    Small and large segments each have a thread, so that small ones do not pile up during a long merge.
    """

    def __init__(self, open_folder: Callable[[str], CollectionFolder], settings: IndexSettings) -> None:
        self._open_folder, self._settings = open_folder, settings
        # For each thread: the collections to look at, with the time of their last write.
        self._written: dict[bool, dict[str, float]] = {True: {}, False: {}}
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._threads = [
            threading.Thread(target=self._keep_merging, args=[small], name="compaction", daemon=True)
            for small in self._written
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

    def _keep_merging(self, small: bool) -> None:
        written = self._written[small]
        while not self._closed.wait(_POLL_SECONDS):
            for collection, last_write in written.copy().items():
                is_quiet = time.monotonic() - last_write > _QUIET_SECONDS
                try:
                    is_done = (
                        not self._merge_once(self._open_folder(collection), small, is_quiet) and is_quiet
                    )
                except Exception as error:  # The next write brings another try.
                    _log.warning("Cannot compact collection %r: %s", collection, error)
                    is_done = True
                with self._lock:
                    if is_done and written[collection] == last_write:
                        del written[collection]

    def _merge_once(self, folder: CollectionFolder, small: bool, is_quiet: bool) -> bool:
        """Returns whether there was anything to merge."""

        def due(state: State) -> list[Segment]:
            segments = [each for each in state.uploads.segments if (each.rows <= SMALL_ROWS) == small]
            wanted = worth_merging(segments)
            return [each for each in segments if each in wanted or (is_quiet and small and each.deleted)]

        if self._closed.is_set() or not due(folder.snapshot()):
            return False
        folder.refresh()
        with folder.working():
            if segments := due(state := folder.hold(due)):
                merge_uploads(folder, state, segments, self._settings)
        return True

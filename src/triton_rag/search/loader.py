"""Opens one version of a collection after another, reusing whatever did not change."""

from collections.abc import Iterable, Iterator, Sequence
from weakref import WeakValueDictionary

from triton_rag.search.keywords import KEYWORDS_FOLDER, KeywordIndex, KeywordPart
from triton_rag.search.open_segment import OpenSegment, SegmentView
from triton_rag.search.release import Release
from triton_rag.search.visibility import Visibility
from triton_rag.settings.index import IndexSettings
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.manifest import Manifest, Segment
from triton_rag.store.permissions import Ledger


class ReleaseLoader:
    """`load` is for one thread at a time. Another may call `open_segments` meanwhile."""

    def __init__(self, folder: CollectionFolder, settings: IndexSettings, gpu: int | None = None) -> None:
        self._folder, self._settings, self._gpu = folder, settings, gpu
        # By seal. A segment closes with the last release that uses it.
        self._open: WeakValueDictionary[str, OpenSegment] = WeakValueDictionary()
        self._views: dict[tuple[str, frozenset[int]], SegmentView] = {}
        # What a failed load did open. A write may have removed a small segment while a large one opened.
        self._unused: set[OpenSegment] = set()
        self._ledger: Ledger = {}
        self._keywords: tuple[list[str], KeywordIndex] | None = None

    def rows_to_open(self, segments: Iterable[Segment]) -> int:
        return sum(segment.rows for segment in segments if segment.seal not in self._open)

    def open_segments(self, manifest: Manifest) -> Iterator[OpenSegment]:
        """Checks and opens those that are new, which is slow for a large one. The caller keeps them open."""
        on_gpu = manifest.gpu_segments
        for segment in manifest.segments:
            gpu = self._gpu if segment in on_gpu else None
            opened = self._open.get(segment.seal) or OpenSegment(self._folder, segment, gpu)
            self._open[segment.seal] = opened
            yield opened

    def load(self, manifest: Manifest, ledger: Ledger) -> Release:
        """Takes a manifest that includes the uploads."""
        self._unused.update(self.open_segments(manifest))
        pairs = [(segment, self._open[segment.seal]) for segment in manifest.segments]
        seals = [segment.seal for segment in manifest.segments]
        if self._keywords is None or self._keywords[0] != seals:
            parts = [
                KeywordPart(self._folder.locate(segment) / KEYWORDS_FOLDER, opened.first_key, segment.rows)
                for segment, opened in pairs
            ]
            self._keywords = seals, KeywordIndex(parts)
        known, views = self._views if ledger == self._ledger else {}, {}
        unlabelled = self._settings.unlabelled_groups
        for segment, opened in pairs:
            gone = frozenset(segment.deleted).union(_replaced_by_uploads(segment, opened, pairs))
            views[segment.seal, gone] = known.get((segment.seal, gone)) or SegmentView(
                opened, gone, Visibility(segment, opened.store, opened.fields, gone, ledger, unlabelled)
            )
        self._views, self._ledger = views, ledger
        self._unused.clear()
        return Release(manifest, list(views.values()), self._keywords[1], self._folder.home)


def _replaced_by_uploads(
    segment: Segment, opened: OpenSegment, pairs: Sequence[tuple[Segment, OpenSegment]]
) -> Iterator[int]:
    for uploads, other in () if segment.holds_uploads else pairs:
        if uploads.holds_uploads and (namesakes := opened.namesakes(other)):
            yield from (namesakes[number] for number in namesakes.keys() - uploads.deleted)

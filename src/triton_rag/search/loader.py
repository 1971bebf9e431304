"""Opens one version of a collection after another, reusing whatever did not change."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from weakref import WeakValueDictionary

from triton_rag.search.keywords import KEYWORDS_FOLDER, KeywordIndex, KeywordPart
from triton_rag.search.open_segment import OpenSegment, SegmentView
from triton_rag.search.release import Release
from triton_rag.settings.index import IndexSettings
from triton_rag.store.manifest import Manifest
from triton_rag.store.permissions import PermissionLedger
from triton_rag.store.pointer import Uploads
from triton_rag.store.segment import Segment

# The ledger carries permissions back to earlier releases. Uploads have no earlier versions.
_NO_LEDGER = PermissionLedger()


class ReleaseLoader:
    """`load` is for one thread at a time. Another may call `open_segments` meanwhile."""

    def __init__(self, collection: Path, settings: IndexSettings, gpu: int | None = None) -> None:
        self._collection, self._settings, self._gpu = collection, settings, gpu
        # By seal. A segment closes with the last release that uses it.
        self._open: WeakValueDictionary[str, OpenSegment] = WeakValueDictionary()
        self._views: dict[tuple[Segment, tuple[str, ...]], SegmentView] = {}
        # What a failed load did open. A write may have removed a small segment while a large one opened.
        self._unused: set[OpenSegment] = set()
        self._ledger = _NO_LEDGER
        self._keywords: tuple[list[str], KeywordIndex] | None = None

    def rows_to_open(self, segments: Iterable[Segment]) -> int:
        return sum(segment.rows for segment in segments if segment.seal not in self._open)

    def open_segments(self, manifest: Manifest) -> Iterator[OpenSegment]:
        """Checks and opens those that are new, which is slow for a large one. The caller keeps them open."""
        on_gpu = manifest.gpu_segments
        for segment in manifest.segments:
            gpu = self._gpu if segment in on_gpu else None
            opened = self._open.get(segment.seal) or OpenSegment(self._collection, segment, gpu)
            self._open[segment.seal] = opened
            yield opened

    def load(self, manifest: Manifest, uploads: Uploads, ledger: PermissionLedger) -> Release:
        manifest = uploads.added_to(manifest)
        self._unused.update(self.open_segments(manifest))
        pairs = [(segment, self._open[segment.seal]) for segment in manifest.segments]
        seals = [segment.seal for segment in manifest.segments]
        if self._keywords is None or self._keywords[0] != seals:
            parts = [
                KeywordPart(self._collection / segment.path / KEYWORDS_FOLDER, opened.first_key, segment.rows)
                for segment, opened in pairs
            ]
            self._keywords = seals, KeywordIndex(parts)
        known, views = self._views if ledger is self._ledger else {}, {}
        for segment, opened in pairs:
            key = segment, () if segment.holds_uploads else uploads.shadowed
            views[key] = known.get(key) or self._view(opened, *key, ledger)
        self._views, self._ledger = views, ledger
        self._unused.clear()
        return Release(manifest, list(views.values()), self._keywords[1])

    def _view(
        self, opened: OpenSegment, segment: Segment, shadowed: tuple[str, ...], ledger: PermissionLedger
    ) -> SegmentView:
        sql = "SELECT number FROM documents WHERE key = ?"
        hidden = [number for key in shadowed for (number,) in opened.store.query(sql, [key])]
        limits = _NO_LEDGER if segment.holds_uploads else ledger
        return opened.view(frozenset([*segment.deleted, *hidden]), limits, self._settings.unlabelled_groups)

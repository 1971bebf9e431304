"""Makes a collection mirror its sources, as a new live release. Writes of uploads go on meanwhile."""

import logging
import sqlite3
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from triton_rag.documents.model import Problem
from triton_rag.documents.scan import Scan
from triton_rag.errors import RagError, Unavailable
from triton_rag.ingest.cluster.joining import joined
from triton_rag.ingest.embedding import Embedder
from triton_rag.ingest.guard import Changes, count_changes, guard
from triton_rag.ingest.mirror import Mirror, Offer
from triton_rag.ingest.progress import ProgressBars
from triton_rag.ingest.reading import Reader
from triton_rag.ingest.revocation import narrowed, widened
from triton_rag.ingest.segments import SegmentPlan, assemble, is_fragmented, merge, worth_merging
from triton_rag.ingest.sources.gathering import gather
from triton_rag.ingest.sources.selection import Selection, select_sources
from triton_rag.ingest.uploads.compaction import compact_uploads
from triton_rag.ingest.uploads.rereading import Rereader
from triton_rag.models.encoder import load_encoder
from triton_rag.search.approximate import choose_kind
from triton_rag.search.loader import ReleaseLoader
from triton_rag.search.release import Release
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.draft import SegmentDraft
from triton_rag.store.manifest import SMALL_ROWS, SOURCES, BuildInputs, Manifest, Segment, Tuning
from triton_rag.store.sharing.store import SharedStore
from triton_rag.store.sharing.writer import open_collection
from triton_rag.store.state import State, Sync

QualityGate = Callable[[Release, Release | None], None]

_SHADOWED = "an upload has this id, and is served instead"
_KEEP_PIPELINE = "give the --pipeline that indexed it or, to index it again with the default, --pipeline cpu"
_IN_MEMORY = "/dev/shm"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BuildSummary:
    collection: str
    # The id of the live release. Unless `published` is true, it was already live before this build.
    release: str
    published: bool
    # These two include the uploads.
    documents: int
    passages: int
    index: Tuning
    # These four count the sources' documents. `stale` ones keep old text, as their files cannot be read.
    added: int
    changed: int
    removed: int
    stale: int
    skipped: list[Problem]
    # What is left out of files that are indexed in part.
    warnings: list[Problem]
    unsupported: dict[str, int]
    files_read: int
    passages_embedded: int
    seconds: float
    sources: list[str]
    exclude: list[str]


def build_index(
    pipeline: Pipeline,
    collection: str,
    sources: Sequence[Path | str] | None,
    *,
    add: bool = False,
    exclude: Sequence[str] = (),
    compact: bool = False,
    force: bool = False,
    keep_settings: bool = False,
    gate: QualityGate | None = None,
    show_progress: bool = False,
    home: Path | None = None,
    shared: SharedStore | None = None,
    ray: str | None = None,
) -> BuildSummary:
    """Builds a release from the sources, or from the recorded ones if none are given.

    The quality gate is called as `gate(candidate, live)`, and raises to hold the new release back.
    `keep_settings` refuses to change the encoder, or to put a `[documents]` setting back to its default.
    `compact` merges the segments of the sources into one, and those of the uploads into another.
    """
    folder = open_collection(collection, shared, home)
    with folder.writing() as state, ProgressBars(show_progress) as stages, ExitStack() as cleanup:
        recorded = state.live.recipe if state.live else None
        selection = select_sources(sources, recorded, collection, add=add, exclude=exclude)
        encoder = load_encoder(pipeline.encoder)
        # On a CPU, embedding would only take the cores from reading.
        reader = Reader(pipeline.documents, encoder, embeds_early=encoder.gpu is not None)
        if keep_settings and state.live:
            state.live.require_encoder(encoder.identity, _KEEP_PIPELINE)
            if lost := [name for name in state.live.recipe.customised if name not in reader.customised]:
                raise RagError(f"collection {collection!r} was indexed with {lost[0]} set; {_KEEP_PIPELINE}")
        if ray is not None:
            reader = cleanup.enter_context(joined(ray, pipeline, encoder))
        cleanup.callback(reader.close)
        if reader.embeds_early and not state.live:
            reader.start_workers()
        return _Build(pipeline, folder, state, selection, reader, stages, cleanup).run(force, compact, gate)


class _Build:
    def __init__(
        self,
        pipeline: Pipeline,
        folder: CollectionFolder,
        state: State,
        selection: Selection,
        reader: Reader,
        stages: ProgressBars,
        cleanup: ExitStack,
    ) -> None:
        self._started = time.monotonic()
        self._settings, self._folder, self._state, self._reader = pipeline.index, folder, state, reader
        self._selection, self._stages, self._cleanup = selection, stages, cleanup
        self._base = base = next((each for each in state.releases if folder.is_whole(each.segments)), None)
        self._same_encoder = (
            base is not None and base.encoder.fingerprint == reader.encoder.identity.fingerprint
        )
        self._contents = cleanup.enter_context(folder.open(base.segments if base else ()))
        self._embedder = Embedder(reader, folder.embeddings, self._contents if self._same_encoder else None)
        cleanup.callback(self._embedder.close)
        self._gather = partial(gather, selection, folder, pipeline.documents, stages)

    def run(self, force: bool, compact: bool, gate: QualityGate | None) -> BuildSummary:
        base, folder, settings = self._base, self._folder, self._settings
        found = None
        try:
            found = self._gather(list(self._contents.files()))
            draft = self._cleanup.enter_context(closing(SegmentDraft(folder.new_scratch())))
            mirror, new = self._read(found, draft, self._embedder.offer)
            self._revoke(mirror, new, self._state.sync.joined_by(mirror.report.sync(new, self._state.sync)))
        except (OSError, sqlite3.DatabaseError) as error:
            self._revoke_without_disk(found, error)
            raise
        once_live = widened(self._state, folder, new, settings.unlabelled_groups)
        changes = count_changes(self._contents, new)
        if self._selection.sources and not (force and base):
            guard(folder.name, base.documents if base else 0, changes, self._selection, found, mirror)
        if gate and base and not self._same_encoder:
            raise RagError(
                "the quality gate cannot compare releases from different encoders; "
                "compare the two pipelines with `triton-rag eval`, then index without --gate"
            )
        kind = choose_kind(settings, sum(segment.passages for segment in new.segments))
        uris, exclude = self._selection.uris, self._selection.exclude
        inputs = BuildInputs(
            uris, self._reader.fingerprint, kind, settings.min_recall, exclude, self._reader.customised
        )
        is_current = base == self._state.live and base and base.recipe == inputs and not any(changes)
        if base and is_current and not (compact and is_fragmented(base.segments)):
            live = base
        else:
            live = self._assemble(mirror.draft, new.segments, inputs, compact)
            if gate:
                gate(self._open(live), self._open(base) if base else None)
        sync = replace(mirror.report.sync(new, self._state.sync), time=time.time() if uris else None)
        self._embedder.close()
        rereader = Rereader(folder, settings, self._reader, self._stages)
        rereader.commit(
            lambda state: replace(
                state.with_live(live, settings.keep_releases), permissions=once_live, sync=sync
            )
        )
        if compact:
            compact_uploads(folder, settings)
        if live is not base:
            with suppress(Unavailable):
                folder.sweep()
        return folder.reading(lambda state: self._summary(state, live, changes, found, mirror, rereader))

    def _read(self, found: Scan, draft: SegmentDraft, offer: Offer) -> tuple[Mirror, Contents]:
        """Returns what the new release is to hold."""
        base, state, unlabelled = self._base, self._state, self._settings.unlabelled_groups
        same_reading = base is not None and base.recipe.reading == self._reader.fingerprint
        mirror = Mirror(draft, self._contents, self._reader, state.permissions, unlabelled, same_reading)
        mirror.fill(found, self._stages, offer)
        segments = [*mirror.kept_segments(), draft.as_segment()]
        return mirror, self._cleanup.enter_context(self._folder.open(segments))

    def _revoke(self, mirror: Mirror, new: Contents, sync: Sync) -> None:
        """Commits the revocations before any slow step."""
        state = self._state
        ledger = narrowed(state, self._folder, new, mirror.withdrawn, self._settings.unlabelled_groups)
        if state.live and (ledger, sync) != (state.permissions, state.sync):
            self._state = self._folder.commit(lambda state: replace(state, permissions=ledger, sync=sync))

    def _revoke_without_disk(self, found: Scan | None, cause: Exception) -> None:
        """Reads the sources again into memory, and keeps only their permissions, for which there is room."""
        try:
            with (
                tempfile.TemporaryDirectory(dir=_IN_MEMORY) as memory,
                closing(SegmentDraft(Path(memory), with_text=False)) as draft,
            ):
                found = found or self._gather(list(self._contents.files()), Path(memory))
                self._revoke(*self._read(found, draft, lambda _: None), self._state.sync)
        except (OSError, sqlite3.DatabaseError, RagError):
            raise RagError(
                f"cannot update {self._folder.path}: {cause}. Access that was taken away is NOT yet revoked; "
                "check the disk's free space and permissions, and run the command again"
            ) from None
        _log.warning("The disk refuses the new text. Access that was taken away is revoked all the same")

    def _assemble(
        self, draft: SegmentDraft, contents: Sequence[Segment], inputs: BuildInputs, compact: bool
    ) -> Manifest:
        """Stores what changed as one new segment, into which it may merge some of the base release's."""
        base, folder, (*kept, drafted) = self._base, self._folder, contents
        same_index = base and (base.recipe.kind, base.recipe.min_recall) == (inputs.kind, inputs.min_recall)
        is_small = sum(segment.passages for segment in contents) <= SMALL_ROWS
        merged = kept if compact or is_small or not same_index else worth_merging(kept)
        segments = [segment for segment in kept if segment not in merged]
        plan = SegmentPlan(SOURCES, inputs.reading, self._settings, bool(segments), self._reader.pool)
        if merged:
            segments.append(merge(folder, [*merged, drafted], plan, self._embedder.vectors, self._stages))
        elif draft.documents:
            segments.append(assemble(folder, draft, self._embedder.vectors, plan, self._stages))
        release = self._state.new_release(folder.name, self._reader.encoder.identity, inputs, segments)
        return replace(release, previous=base.number if base else None)

    def _open(self, release: Manifest) -> Release:
        loader = ReleaseLoader(self._folder, self._settings)
        return self._folder.reading(lambda state: loader.load(state.with_uploads(release), {}))

    def _summary(
        self, state: State, live: Manifest, changes: Changes, found: Scan, mirror: Mirror, rereader: Rereader
    ) -> BuildSummary:
        with (
            self._folder.open(live.segments) as sources,
            self._folder.open(state.uploads.segments) as uploads,
        ):
            shadowed = sources.common_documents(uploads)
        whole = state.with_uploads(live)
        return BuildSummary(
            collection=self._folder.name,
            release=live.id,
            published=live is not self._base,
            documents=whole.documents - len(shadowed),
            passages=whole.passages - sum(document.row_count for document in shadowed),
            index=whole.index,
            added=changes.added,
            changed=changes.changed,
            removed=changes.removed,
            stale=mirror.documents_stale,
            skipped=[
                *mirror.report.skipped,
                *rereader.problems,
                *(Problem(each.id, _SHADOWED) for each in shadowed),
            ],
            warnings=mirror.report.warnings,
            unsupported=dict(found.unsupported.most_common()),
            files_read=mirror.files_read + rereader.files_read,
            passages_embedded=self._embedder.embedded + rereader.embedded,
            seconds=round(time.monotonic() - self._started, 2),
            sources=self._selection.names,
            exclude=list(self._selection.exclude),
        )

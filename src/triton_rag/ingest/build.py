"""Makes a collection mirror its sources, as a new live release. Writes of uploads go on meanwhile."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from triton_rag.documents.model import Problem
from triton_rag.errors import RagError
from triton_rag.ingest.base import find_base, recorded_inputs
from triton_rag.ingest.cluster.joining import joined
from triton_rag.ingest.comparing import Changes, count_changes
from triton_rag.ingest.embedding import Embedder, EncodeBlocks, StoredVectors
from triton_rag.ingest.guard import guard
from triton_rag.ingest.merging import is_fragmented
from triton_rag.ingest.mirror import Mirror
from triton_rag.ingest.progress import ProgressBars
from triton_rag.ingest.reading import Reader
from triton_rag.ingest.revocation import narrowed, widened
from triton_rag.ingest.segmenting import choose_merged, write_segments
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
from triton_rag.store.layout import release_number
from triton_rag.store.manifest import Manifest
from triton_rag.store.permissions import PermissionLedger, read_ledger
from triton_rag.store.recipe import BuildInputs, Tuning
from triton_rag.store.segment import Segment
from triton_rag.store.sharing.store import SharedStore
from triton_rag.store.sharing.writer import SharedCollection

QualityGate = Callable[[Release, Release | None], None]

_SHADOWED = "an upload has this id, and is served instead"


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
    # These three count the documents of the sources.
    added: int
    changed: int
    removed: int
    skipped: list[Problem]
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
    gate: QualityGate | None = None,
    show_progress: bool = False,
    home: Path | None = None,
    shared: SharedStore | None = None,
    ray: str | None = None,
) -> BuildSummary:
    """Builds a release from the sources, or from the recorded ones if none are given.

    The quality gate is called as `gate(candidate, live)`, and raises to hold the new release back.
    `compact` merges the segments of the sources into one, and those of the uploads into another.
    """
    folder = SharedCollection(collection, shared, home) if shared else CollectionFolder(collection, home)
    with folder.writing():
        selection = select_sources(sources, recorded_inputs(folder), collection, add=add, exclude=exclude)
        with ProgressBars(show_progress) as stages, ExitStack() as cleanup:
            build = _Build(pipeline, folder, selection, stages, cleanup)
            if ray is not None:
                build.spread(ray)
            return build.run(force, compact, gate)


class _Build:
    def __init__(
        self,
        pipeline: Pipeline,
        folder: CollectionFolder,
        selection: Selection,
        stages: ProgressBars,
        cleanup: ExitStack,
    ) -> None:
        self._started = time.monotonic()
        self._pipeline, self._settings, self._folder = pipeline, pipeline.index, folder
        self._selection, self._stages, self._cleanup = selection, stages, cleanup
        self._base, self._base_is_live = find_base(folder)
        self._contents = cleanup.enter_context(
            Contents(folder.path, self._base.segments if self._base else ())
        )
        self._found = gather(selection, folder, pipeline.documents, stages)
        self._encoder = load_encoder(pipeline.encoder)
        self._reader = Reader(pipeline.documents, self._encoder)
        self._ledger = read_ledger(folder.permissions)
        self._encode: EncodeBlocks | None = None
        self._embedded = 0

    def spread(self, address: str) -> None:
        cluster = self._cleanup.enter_context(joined(address, self._pipeline, self._encoder))
        self._reader, self._encode = cluster, cluster.encode_blocks

    def run(self, force: bool, compact: bool, gate: QualityGate | None) -> BuildSummary:
        base, folder, unlabelled = self._base, self._folder, self._settings.unlabelled_groups
        draft = self._cleanup.enter_context(closing(SegmentDraft(folder.new_scratch())))
        same_reading = base is not None and base.recipe.reading == self._reader.fingerprint
        mirror = Mirror(
            draft, self._contents, self._reader, self._ledger, unlabelled, same_reading=same_reading
        )
        mirror.fill(self._found, self._stages)
        kept = mirror.kept_segments()
        with Contents(folder.path, [*kept, draft.as_segment()]) as new:
            # Revocations are recorded before any step that is slow, or that can hold the release back.
            self._record(narrowed(self._ledger, folder, new, unlabelled))
            once_live = widened(self._ledger, folder, new, unlabelled)
        changes = count_changes(folder.path, self._contents.segments, new.segments)
        if self._selection.sources:
            guard(folder.name, base, changes, self._selection, self._found, mirror.problems, force)
        if gate and base and not self._same_encoder:
            raise RagError(
                "the quality gate cannot compare releases from different encoders; "
                "compare the two pipelines with `triton-rag eval`, then index without --gate"
            )
        inputs = self._inputs(sum(segment.passages for segment in new.segments))
        is_current = base and self._base_is_live and base.recipe == inputs and not any(changes)
        if base and is_current and not (compact and is_fragmented(base.segments)):
            live = base
        else:
            same_index = base and (base.recipe.kind, base.recipe.min_recall) == (
                inputs.kind,
                inputs.min_recall,
            )
            live = self._assemble(
                kept, choose_merged(kept, draft) if same_index and not compact else kept, draft, inputs
            )
            if gate:
                gate(self._open(live), self._open(base) if base else None)
        rereader = Rereader(folder, self._settings, self._reader, self._encoder, self._encode)
        self._publish(live, once_live, self._cleanup.enter_context(closing(rereader)))
        if compact:
            compact_uploads(folder, self._settings)
        return self._summary(live, changes, mirror, rereader)

    def _inputs(self, passages: int) -> BuildInputs:
        kind, selection = choose_kind(self._settings, passages), self._selection
        return BuildInputs(
            selection.uris, self._reader.fingerprint, kind, self._settings.min_recall, selection.exclude
        )

    def _assemble(
        self, kept: Sequence[Segment], merged: Sequence[Segment], draft: SegmentDraft, inputs: BuildInputs
    ) -> Manifest:
        stored = StoredVectors(self._contents if self._same_encoder else Contents(self._folder.path, ()))
        with closing(Embedder(self._encoder, self._folder.embeddings, stored)) as embedder:
            segments = write_segments(
                self._folder,
                kept,
                merged,
                draft,
                lambda final: embedder.vectors(final.texts(), self._encode),
                inputs,
                self._settings,
                self._stages,
            )
        self._embedded = embedder.embedded
        return Manifest(
            id=self._folder.next_id(),
            collection=self._folder.name,
            created=time.time(),
            previous=release_number(self._base.id) if self._base else None,
            encoder=self._encoder.identity,
            recipe=inputs,
            segments=segments,
        )

    @property
    def _same_encoder(self) -> bool:
        return self._base is not None and self._base.encoder.fingerprint == self._encoder.identity.fingerprint

    def _open(self, manifest: Manifest) -> Release:
        loader = ReleaseLoader(self._folder.path, self._settings)
        return self._folder.reading(lambda: loader.load(manifest, self._folder.uploads(), PermissionLedger()))

    def _record(self, ledger: PermissionLedger) -> None:
        if ledger != self._ledger:
            self._folder.write_ledger(ledger)
            self._ledger = ledger

    def _publish(self, live: Manifest, ledger: PermissionLedger, rereader: Rereader) -> None:
        rereader.prepare(self._stages)
        if live is not self._base:
            self._folder.add_release(live)
        self._folder.make_live(live.id, rereader.revise)
        self._record(ledger)
        self._folder.forget_embeddings()
        self._folder.prune(live.id, self._settings.keep_releases)

    def _summary(self, live: Manifest, changes: Changes, mirror: Mirror, rereader: Rereader) -> BuildSummary:
        uploads = self._folder.uploads()
        with Contents(self._folder.path, live.segments) as sources:
            shadowed = list(filter(None, map(sources.document, uploads.shadowed)))
        whole = uploads.added_to(live)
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
            skipped=[
                *mirror.problems,
                *rereader.problems,
                *(Problem(each.id, _SHADOWED) for each in shadowed),
            ],
            unsupported=dict(self._found.unsupported.most_common()),
            files_read=mirror.files_read + rereader.files_read,
            passages_embedded=self._embedded + rereader.embedded,
            seconds=round(time.monotonic() - self._started, 2),
            sources=self._selection.names,
            exclude=list(self._selection.exclude),
        )

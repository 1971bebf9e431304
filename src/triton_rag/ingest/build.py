"""Makes a collection mirror its sources, as a new live release."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from triton_rag.documents.model import Problem
from triton_rag.documents.scan import scan
from triton_rag.errors import RagError
from triton_rag.index.access.permissions import PermissionLedger, read_ledger
from triton_rag.index.release import Release
from triton_rag.index.search.approximate import choose_kind
from triton_rag.index.sharing.store import SharedStore
from triton_rag.index.sharing.writer import SharedCollection
from triton_rag.index.storage.collection import CollectionFolder, release_number
from triton_rag.index.storage.manifest import BuildInputs, Manifest, Tuning
from triton_rag.index.storage.store import Store
from triton_rag.ingest.assembly import assemble
from triton_rag.ingest.base import find_base, resolve_sources
from triton_rag.ingest.cluster.joining import joined
from triton_rag.ingest.draft import Changes, ReleaseDraft
from triton_rag.ingest.embedding import Embedder, EncodeBlocks, ReleasedVectors
from triton_rag.ingest.mirror import Mirror
from triton_rag.ingest.progress import ProgressBars
from triton_rag.ingest.reading import Reader
from triton_rag.ingest.revocation import narrowed, widened
from triton_rag.models.encoder import load_encoder
from triton_rag.settings.pipeline import Pipeline

QualityGate = Callable[[Release, Release | None], None]

_GUARDED_ABOVE = 10
_GUARDED_PERCENT = 20
_PROBLEMS_IN_AN_ERROR = 10


@dataclass(frozen=True)
class BuildSummary:
    collection: str
    # The id of the live release. Unless `published` is true, it was already live before this build.
    release: str
    published: bool
    documents: int
    passages: int
    index: Tuning
    # These three count documents.
    added: int
    changed: int
    removed: int
    skipped: list[Problem]
    unsupported: dict[str, int]
    files_read: int
    passages_embedded: int
    seconds: float


def build_index(
    pipeline: Pipeline,
    collection: str,
    sources: Sequence[Path] | None,
    *,
    force: bool = False,
    gate: QualityGate | None = None,
    show_progress: bool = False,
    home: Path | None = None,
    shared: SharedStore | None = None,
    ray: str | None = None,
) -> BuildSummary:
    """Builds a release from the sources, or from the recorded ones if none are given.

    The quality gate is called as `gate(candidate, live)`, and raises to hold the new release back.
    """
    folder = SharedCollection(collection, shared, home) if shared else CollectionFolder(collection, home)
    with folder.writing():
        build = _Build(pipeline, folder, sources)
        with ProgressBars(show_progress) as stages, ExitStack() as cleanup:
            if ray is not None:
                build.spread(ray, cleanup)
            return build.run(stages, cleanup, force, gate)


class _Build:
    def __init__(self, pipeline: Pipeline, folder: CollectionFolder, sources: Sequence[Path] | None) -> None:
        self._started = time.monotonic()
        self._pipeline, self._settings, self._folder = pipeline, pipeline.index, folder
        self._base, self._base_is_live = find_base(folder)
        self._sources = resolve_sources(sources, folder)
        self._found = scan(self._sources, pipeline.documents)
        self._encoder = load_encoder(pipeline.encoder)
        self._reader = Reader(pipeline.documents, self._encoder)
        self._ledger = read_ledger(folder.permissions)
        self._encode: EncodeBlocks | None = None
        self._embedded = 0

    def spread(self, address: str, cleanup: ExitStack) -> None:
        cluster = cleanup.enter_context(joined(address, self._pipeline, self._encoder))
        self._reader, self._encode = cluster, cluster.encode_blocks

    def run(
        self, stages: ProgressBars, cleanup: ExitStack, force: bool, gate: QualityGate | None
    ) -> BuildSummary:
        base = self._base
        store = cleanup.enter_context(closing(Store(self._folder.release(base.id)))) if base else None
        draft = cleanup.enter_context(closing(ReleaseDraft(self._folder.new_scratch(), store)))
        same_reading = base is not None and base.recipe.reading == self._reader.fingerprint
        unlabelled = self._settings.unlabelled_groups
        mirror = Mirror(draft, self._reader, self._ledger, unlabelled, same_reading=same_reading)
        mirror.fill(self._found, stages)
        # Revocations are recorded before any step that is slow, or that can hold the release back.
        self._record(narrowed(self._ledger, self._folder, draft, unlabelled))
        once_live = widened(self._ledger, self._folder, draft, unlabelled)
        changes = draft.changes()
        self._guard(draft, changes, mirror.problems, force)
        inputs = self._inputs(draft.passages)
        if base and self._base_is_live and base.recipe == inputs and not any(changes):
            self._record(once_live)
            self._folder.prune(base.id, self._settings.keep_releases)
            return self._summary(base, changes, mirror)
        if gate and base and not self._same_encoder:
            raise RagError(
                "the quality gate cannot compare releases from different encoders; "
                "compare the two pipelines with `triton-rag eval`, then index without --gate"
            )
        manifest = self._assemble(draft, inputs, stages)
        if gate:
            gate(Release(draft.folder, self._settings, PermissionLedger()), self._open_base())
        self._publish(draft.folder, manifest.id, once_live)
        return self._summary(manifest, changes, mirror)

    def _guard(self, draft: ReleaseDraft, changes: Changes, problems: list[Problem], force: bool) -> None:
        before = self._base.documents if self._base else 0
        if not draft.documents and not (force and self._base):
            raise RagError(self._nothing_to_index(problems, before))
        if not force and before > _GUARDED_ABOVE and changes.removed * 100 > before * _GUARDED_PERCENT:
            raise RagError(
                f"this would remove {changes.removed} of the {before} documents in collection "
                f"{self._folder.name!r}, which is over {_GUARDED_PERCENT}%, so the live release stays. "
                "Check the paths and that their drives are mounted, or add --force"
            )

    def _nothing_to_index(self, problems: list[Problem], before: int) -> str:
        lines = [f"found no document with text in {', '.join(map(str, self._sources))}"]
        lines += [f"  {problem.id}: {problem.cause}" for problem in problems[:_PROBLEMS_IN_AN_ERROR]]
        if len(problems) > _PROBLEMS_IN_AN_ERROR:
            lines.append(f"  and {len(problems) - _PROBLEMS_IN_AN_ERROR} more")
        lines += [f"  unsupported {kind}: {count}" for kind, count in self._found.unsupported.most_common()]
        cure = f", or add --force to remove all {before} documents" if before else ""
        return "\n".join([*lines, f"Check the paths and that their drives are mounted{cure}"])

    def _inputs(self, passages: int) -> BuildInputs:
        sources = tuple(source.as_uri() for source in self._sources)
        kind = choose_kind(self._settings, passages)
        return BuildInputs(sources, self._reader.fingerprint, kind, self._settings.min_recall)

    def _assemble(self, draft: ReleaseDraft, inputs: BuildInputs, stages: ProgressBars) -> Manifest:
        identity = self._encoder.identity
        released = (
            ReleasedVectors(draft.base, identity.dimensions) if draft.base and self._same_encoder else None
        )
        with closing(Embedder(self._encoder, self._folder.embeddings, released)) as embedder:
            manifest = assemble(
                draft,
                embedder.vectors(draft.texts(), self._encode),
                stages,
                release_id=self._folder.next_id(),
                collection=self._folder.name,
                previous=release_number(self._base.id) if self._base else None,
                encoder=identity,
                inputs=inputs,
            )
        self._embedded = embedder.embedded
        return manifest

    @property
    def _same_encoder(self) -> bool:
        return self._base is not None and self._base.encoder.fingerprint == self._encoder.identity.fingerprint

    def _open_base(self) -> Release | None:
        return (
            Release(self._folder.release(self._base.id), self._settings, PermissionLedger())
            if self._base
            else None
        )

    def _record(self, ledger: PermissionLedger) -> None:
        if ledger != self._ledger:
            self._folder.write_ledger(ledger)
            self._ledger = ledger

    def _publish(self, built: Path, release_id: str, ledger: PermissionLedger) -> None:
        self._folder.add(built, release_id)
        self._folder.make_live(release_id)
        self._record(ledger)
        self._folder.forget_embeddings()
        self._folder.prune(release_id, self._settings.keep_releases)

    def _summary(self, live: Manifest, changes: Changes, mirror: Mirror) -> BuildSummary:
        return BuildSummary(
            collection=self._folder.name,
            release=live.id,
            published=live is not self._base,
            documents=live.documents,
            passages=live.passages,
            index=live.index,
            added=changes.added,
            changed=changes.changed,
            removed=changes.removed,
            skipped=mirror.problems,
            unsupported=dict(self._found.unsupported.most_common()),
            files_read=mirror.files_read,
            passages_embedded=self._embedded,
            seconds=round(time.monotonic() - self._started, 2),
        )

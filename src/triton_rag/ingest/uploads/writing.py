"""Makes one write to a collection. Each ends in a single commit, so it happens wholly or not at all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial

from triton_rag.errors import AccessDenied, Unavailable, UnknownCollection
from triton_rag.ingest.segments import SegmentPlan, assemble
from triton_rag.ingest.uploads import rules
from triton_rag.ingest.uploads.model import CannotWrite, CollectionBusy, PutResult, Upload
from triton_rag.ingest.uploads.parser import PutParser
from triton_rag.ingest.uploads.putting import Put
from triton_rag.ingest.uploads.snapshot import Snapshot
from triton_rag.models.encoder import EncoderIdentity
from triton_rag.search.approximate import choose_kind
from triton_rag.search.visibility import Viewer
from triton_rag.settings.index import IndexSettings
from triton_rag.store.collection import Busy, CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.draft import SegmentDraft
from triton_rag.store.embeddings import StoredVectors
from triton_rag.store.manifest import UPLOADS, BuildInputs
from triton_rag.store.state import State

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

    def put(self, uploads: Sequence[Upload], parser: PutParser) -> list[PutResult]:
        folder, results, settings = self._folder, list[PutResult](), self._settings
        encoder, reading = parser.reader.encoder.identity, parser.reader.fingerprint
        folder.refresh(encoder.fingerprint)
        with folder.working(), ExitStack() as opened:

            def look(state: State) -> tuple[Snapshot, StoredVectors]:
                self._require_encoder(state, encoder)
                snapshot = opened.enter_context(Snapshot(folder, state, self._viewer))
                return snapshot, StoredVectors(snapshot)

            snapshot, stored = folder.reading(look)
            draft = opened.enter_context(closing(SegmentDraft(folder.new_scratch())))
            (put := Put(draft)).read(uploads, snapshot, parser)
            plan = SegmentPlan(UPLOADS, reading, settings)
            segment = assemble(folder, draft, partial(stored.of, embed=parser.embed), plan)

            def change(state: State) -> State:
                self._require_encoder(state, encoder)
                with Snapshot(folder, state, self._viewer) as now:
                    results[:], replaced = put.decide(now)
                    state = now.state_without(replaced)
                self._before_commit(
                    [each for result in results for each in result.documents + result.removed]
                )
                if not state.live:
                    kind, customised = choose_kind(settings, 0), parser.reader.customised
                    recipe = BuildInputs((), reading, kind, settings.min_recall, (), customised)
                    state = state.with_live(state.new_release(folder.name, encoder, recipe, ()))
                return state.with_upload_segments(*state.uploads.segments, segment)

            folder.commit(change)
        return results

    def delete(self, name: str) -> list[str]:
        removed: list[str] = []

        def change(state: State) -> State:
            with Snapshot(self._folder, existing(self._folder, state), self._viewer) as now:
                rules.readable(now, name)
                records = rules.replaced_by(now, name)
                removed[:] = [record.id for record in records]
                self._before_commit(removed)
                return now.state_without(records)

        existing(self._folder, self._folder.refresh())
        self._folder.commit(change)
        return removed

    def delete_collection(self) -> int:
        folder, removed = self._folder, list[str]()

        def change(state: State) -> State:
            def sight(contents: Contents) -> Iterator[bool]:
                for each in contents.documents_from(""):
                    yield self._viewer.may_see_document(
                        each, contents.segments[each.segment], state.permissions
                    )

            with Snapshot(folder, existing(folder, state), self._viewer) as now:
                if not (all(sight(now)) and all(folder.in_each_release(state, sight))):
                    raise AccessDenied(
                        f"collection {folder.name!r} holds documents that the caller may not see"
                    )
                removed[:] = [document.id for document in now.documents_from("")]
            self._before_commit(removed)
            return state.deleted()

        existing(folder, folder.refresh())
        try:
            with folder.writing(_PATIENCE_SECONDS):
                folder.commit(change)
                with suppress(Unavailable):
                    folder.sweep()
        except Busy:
            raise CollectionBusy(
                f"a command such as `index` is changing collection {folder.name!r}"
            ) from None
        return len(removed)

    def _require_encoder(self, state: State, encoder: EncoderIdentity) -> None:
        if state.live and {state.live.encoder.fingerprint, state.uploads.encoder} != {encoder.fingerprint}:
            raise CannotWrite(
                f"collection {self._folder.name!r} was indexed with another encoder than this server's; "
                "restart the server with that pipeline"
            )


def existing(folder: CollectionFolder, state: State) -> State:
    if not state.live:
        raise UnknownCollection(f"there is no collection {folder.name!r}")
    return state

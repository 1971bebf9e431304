"""Reads and embeds uploads again from their originals, once the readers or the encoder have changed."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress

import msgspec
from msgspec.structs import replace

from triton_rag.documents.model import EmptyFile, Problem, SourceFile, UnreadableFile
from triton_rag.errors import RagError
from triton_rag.ingest.embedding import Embedder
from triton_rag.ingest.progress import ProgressBars
from triton_rag.ingest.reading import Reader, SplitDocument
from triton_rag.ingest.segments import SegmentPlan, assemble, carry_file, merge
from triton_rag.ingest.uploads.compaction import Rewrite
from triton_rag.search.approximate import choose_kind
from triton_rag.settings.index import IndexSettings
from triton_rag.store.collection import Change, CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.disk import Corrupt, checksum, remove_tree
from triton_rag.store.draft import SegmentDraft, document_text, encode_metadata
from triton_rag.store.manifest import SMALL_ROWS, UPLOADS, Segment
from triton_rag.store.segment import verify_segment
from triton_rag.store.state import State
from triton_rag.store.tables import FileRecord
from triton_rag.types import Passage

# Each round takes the uploads that came during the last one.
_ROUNDS = 3


class Rereader:
    """Works under the build lock, while writes and merges go on."""

    def __init__(
        self,
        folder: CollectionFolder,
        settings: IndexSettings,
        reader: Reader,
        stages: ProgressBars | None = None,
    ) -> None:
        self.files_read = self.embedded = 0
        self.problems: list[Problem] = []
        self._folder, self._settings, self._reader = folder, settings, reader
        self._stages, self._encoder = stages or ProgressBars(), reader.encoder.identity.fingerprint
        self._rewrites: list[Rewrite] = []
        # The paths of the segments that need nothing more.
        self._done: set[str] = set()
        self._opened = ExitStack()

    def commit(self, change: Change) -> None:
        """Commits a change together with uploads that have this reader's passages and vectors."""
        state = self._commit(change)
        # Those that came at the last moment still have the passages of the old reader.
        for _ in range(_ROUNDS):
            if not all(segment.reading for segment in state.uploads.segments):
                state = self._commit(lambda same: same)
        remove_tree(self._folder.embeddings)

    def _commit(self, change: Change) -> State:
        self._rewrites.clear()
        with self._folder.working(), self._opened:
            for _ in range(_ROUNDS):
                self._prepare()
            return self._folder.commit(lambda state: change(self._revised(state)))

    def _prepare(self) -> None:
        self._folder.refresh()
        state = self._folder.hold(self._waiting)
        waiting = self._waiting(state)
        intact = list(filter(self._is_intact, waiting))
        if outdated := [each for each in waiting if each not in intact or self._is_outdated(each)]:
            inputs = self._opened.enter_context(self._folder.open(outdated))
            with self._folder.open(intact if state.uploads.fit(self._encoder) else ()) as stored:
                self._rewrites.append(Rewrite(inputs, self._reread(inputs, stored)))
        self._done.update(segment.path for segment in waiting)

    def _revised(self, state: State) -> State:
        if not state.uploads.fit(self._encoder) and (late := self._waiting(state)):
            # Writers wait now, so these are only embedded. They are read again after the commit.
            with closing(Embedder(self._reader, self._folder.embeddings, None)) as embedder:
                written = merge(
                    self._folder, late, SegmentPlan(UPLOADS, "", self._settings), embedder.vectors
                )
            self._rewrites.append(Rewrite(self._opened.enter_context(self._folder.open(late)), written))
            self._done.update(segment.path for segment in late)
        for rewrite in self._rewrites:
            state = rewrite.applied_to(state, self._folder)
        return replace(state, uploads=replace(state.uploads, encoder=self._encoder))

    def _waiting(self, state: State) -> list[Segment]:
        return [segment for segment in state.uploads.segments if segment.path not in self._done]

    def _is_outdated(self, segment: Segment) -> bool:
        kind = "flat" if segment.rows <= SMALL_ROWS else choose_kind(self._settings, segment.rows)
        return (segment.reading, segment.index.kind) != (self._reader.fingerprint, kind)

    def _is_intact(self, segment: Segment) -> bool:
        if self._folder.is_whole([segment]):
            return True
        try:
            verify_segment(folder := self._folder.locate(segment), tables_only=True)
        except Corrupt:
            raise RagError(
                f"the uploads in {folder} are corrupt; restore the collection from a backup"
            ) from None
        return False

    def _reread(self, inputs: Contents, stored: Contents) -> Segment:
        files = list(inputs.files())
        originals = [
            SourceFile(path := inputs.original(file), file.id, path.stat().st_size, 0) for file in files
        ]
        with (
            closing(SegmentDraft(self._folder.new_scratch())) as draft,
            closing(Embedder(self._reader, self._folder.embeddings, stored)) as embedder,
        ):
            readings = self._stages.counting("Reading uploads", self._reader.read(originals), len(files))
            for items, file in zip(readings, files, strict=True):
                self._add_file(draft, inputs, file, items)
            plan = SegmentPlan(UPLOADS, self._reader.fingerprint, self._settings)
            written = assemble(self._folder, draft, embedder.vectors, plan, self._stages)
        self.files_read += len(files)
        self.embedded += embedder.embedded
        return written

    def _add_file(
        self,
        draft: SegmentDraft,
        inputs: Contents,
        file: FileRecord,
        items: Iterator[SplitDocument | Problem],
    ) -> None:
        """Each document keeps its metadata, and so its groups. One that cannot be read keeps its text too."""
        waiting = {document.id: document for document in inputs.documents(file)}
        try:
            if checksum(inputs.original(file)) != file.checksum:
                raise UnreadableFile("its stored original is corrupt")
            with suppress(EmptyFile):
                for item in items:
                    if isinstance(item, SplitDocument) and (old := waiting.pop(item.id, None)):
                        draft.add(
                            item.text, encode_metadata(item.metadata, msgspec.json.decode(old.metadata))
                        )
            if old := waiting.pop(file.id, None):
                # All of its text is now left out as hidden. Its name stays, so that its original does.
                name = Passage(
                    doc_id=old.id,
                    title=old.id,
                    heading="",
                    text=old.id,
                    start=0,
                    end=len(old.id),
                    page=None,
                    metadata={},
                )
                draft.add(document_text([name]), encode_metadata({}, msgspec.json.decode(old.metadata)))
                self.problems.append(
                    Problem(file.id, "no text that a reader can see; only its name is indexed")
                )
        except UnreadableFile as error:
            self.problems.append(Problem(file.id, f"{error}; the upload's earlier text stays in the index"))
        for document in waiting.values():
            draft.copy(inputs, document)
        draft.end_file(carry_file(inputs, file, draft.folder))

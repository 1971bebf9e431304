"""Reads and embeds uploads again from their originals, once the readers or the encoder have changed."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress

import msgspec
from msgspec.structs import replace

from triton_rag.documents.model import Problem, SourceFile, UnreadableFile
from triton_rag.errors import RagError
from triton_rag.ingest.assembly import SegmentPlan, assemble
from triton_rag.ingest.embedding import Embedder, EncodeBlocks, StoredVectors
from triton_rag.ingest.progress import ProgressBars
from triton_rag.ingest.reading import Reader, SplitDocument
from triton_rag.ingest.uploads.originals import carry_original
from triton_rag.ingest.uploads.rewriting import Rewrite
from triton_rag.models.encoder import Encoder
from triton_rag.search.approximate import choose_added_kind
from triton_rag.settings.index import IndexSettings
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.disk import Corrupt, checksum
from triton_rag.store.draft import SegmentDraft
from triton_rag.store.pointer import Uploads
from triton_rag.store.segment import UPLOADS, Segment, read_segment, verify_file, verify_segment
from triton_rag.store.tables import STORE_FILE, FileRecord

# Each round takes the uploads that came during the last one. What is left is done under the commit lock.
_ROUNDS = 3


class Rereader:
    """Works under the build lock. Its results are used by passing `revise` to `make_live`."""

    def __init__(
        self,
        folder: CollectionFolder,
        settings: IndexSettings,
        reader: Reader,
        encoder: Encoder,
        encode: EncodeBlocks | None = None,
    ) -> None:
        self.files_read = self.embedded = 0
        self.problems: list[Problem] = []
        self._folder, self._settings, self._reader = folder, settings, reader
        self._encoder, self._encode = encoder, encode
        self._rewrites: list[Rewrite] = []
        # The paths of the segments that need nothing more.
        self._done: set[str] = set()
        self._opened = ExitStack()

    def prepare(self, stages: ProgressBars) -> None:
        for _ in range(_ROUNDS):
            self._folder.reading(lambda: self._catch_up(self._folder.uploads(), stages))

    def revise(self, uploads: Uploads) -> Uploads:
        self._catch_up(uploads, ProgressBars())
        for rewrite in self._rewrites:
            uploads = rewrite.applied_to(uploads, self._folder)
        return replace(uploads, encoder=self._encoder.identity.fingerprint) if self._rewrites else uploads

    def close(self) -> None:
        self._opened.close()

    def _catch_up(self, uploads: Uploads, stages: ProgressBars) -> None:
        for segment in uploads.segments:
            if segment.path in self._done:
                continue
            is_intact = self._is_intact(segment)
            fits = segment.index.kind == choose_added_kind(self._settings, segment.rows)
            if not (is_intact and fits and segment.reading == self._reader.fingerprint):
                same_vectors = is_intact and uploads.fit(self._encoder.identity.fingerprint)
                self._rewrites.append(self._rewrite(segment, same_vectors, stages))
            self._done.add(segment.path)

    def _is_intact(self, segment: Segment) -> bool:
        folder = self._folder.path / segment.path
        with suppress(Corrupt):
            return bool(verify_segment(folder))
        try:
            verify_file(folder, STORE_FILE, read_segment(folder).checksums[STORE_FILE])
        except Corrupt:
            raise RagError(
                f"the uploads in {folder} are corrupt; restore the collection from a backup"
            ) from None
        return False

    def _rewrite(self, segment: Segment, same_vectors: bool, stages: ProgressBars) -> Rewrite:
        inputs = self._opened.enter_context(Contents(self._folder.path, [segment]))
        stored = StoredVectors(inputs if same_vectors else Contents(self._folder.path, ()))
        files = list(inputs.files())
        originals = [
            SourceFile(path := inputs.original(file), file.id, path.stat().st_size, 0) for file in files
        ]
        with (
            closing(SegmentDraft(self._folder.new_scratch())) as draft,
            closing(Embedder(self._encoder, self._folder.embeddings, stored)) as embedder,
        ):
            readings = stages.counting("Reading uploads", self._reader.read(originals), len(files))
            for items, file in zip(readings, files, strict=True):
                self._add_file(draft, inputs, file, items)
            kind = choose_added_kind(self._settings, draft.passages)
            plan = SegmentPlan(UPLOADS, self._reader.fingerprint, kind, self._settings.min_recall)
            written = assemble(draft, embedder.vectors(draft.texts(), self._encode), plan, stages)
        self._folder.stage(draft.folder, written)
        self.files_read += len(files)
        self.embedded += embedder.embedded
        return Rewrite(inputs, written, draft.folder)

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
            for item in items:
                if isinstance(item, SplitDocument) and (old := waiting.pop(item.id, None)):
                    draft.add(item.passages, item.metadata, msgspec.json.decode(old.metadata))
        except UnreadableFile as error:
            self.problems.append(Problem(file.id, f"{error}; the upload's earlier text stays in the index"))
        for document in waiting.values():
            draft.copy(inputs, document)
        draft.end_file(carry_original(inputs, file, draft.folder))

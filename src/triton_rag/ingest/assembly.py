"""Turns a draft and its vectors into a whole release."""

import time
from collections.abc import Iterable, Iterator

from triton_rag.index.access.fields import write_fields
from triton_rag.index.release import KEYWORDS_FOLDER
from triton_rag.index.search.approximate import write_index
from triton_rag.index.search.keywords import write_keyword_index
from triton_rag.index.storage.arrays import Vectors, map_vectors, write_vectors
from triton_rag.index.storage.manifest import BuildInputs, Manifest, write_manifest
from triton_rag.ingest.draft import ReleaseDraft
from triton_rag.ingest.progress import ProgressBars
from triton_rag.models.encoder import EncoderIdentity


def assemble(
    draft: ReleaseDraft,
    vectors: Iterable[Vectors],
    stages: ProgressBars,
    *,
    release_id: str,
    collection: str,
    previous: int | None,
    encoder: EncoderIdentity,
    inputs: BuildInputs,
    created: float | None = None,
) -> Manifest:
    folder, total = draft.folder, draft.passages
    write_vectors(folder, _counted(vectors, stages, total))
    texts = (text for _, text in draft.texts())
    write_keyword_index(folder / KEYWORDS_FOLDER, stages.counting("Indexing words", texts, total))
    write_fields(folder, draft.db)
    draft.finish()
    stored = map_vectors(folder, encoder.dimensions)
    tuning = write_index(
        folder, stored, inputs.kind, inputs.min_recall, stages.begin("Indexing vectors", total)
    )
    manifest = Manifest(
        id=release_id,
        collection=collection,
        created=created or time.time(),
        previous=previous,
        documents=draft.documents,
        passages=total,
        encoder=encoder,
        recipe=inputs,
        index=tuning,
    )
    return write_manifest(folder, manifest)


def _counted(vectors: Iterable[Vectors], stages: ProgressBars, total: int) -> Iterator[Vectors]:
    advance = stages.begin("Embedding passages", total)
    for block in vectors:
        yield block
        advance(len(block))

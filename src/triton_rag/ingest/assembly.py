"""Turns a draft and its vectors into a whole segment."""

import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from triton_rag.ingest.progress import ProgressBars
from triton_rag.search.approximate import write_index
from triton_rag.search.fields import write_fields
from triton_rag.search.keywords import KEYWORDS_FOLDER, write_keyword_index
from triton_rag.store.arrays import Vectors, map_vectors, write_vectors
from triton_rag.store.draft import SegmentDraft
from triton_rag.store.recipe import Kind
from triton_rag.store.segment import Segment, seal_segment


class SegmentPlan(NamedTuple):
    # SOURCES or UPLOADS.
    place: str
    reading: str
    kind: Kind
    min_recall: float


def assemble(
    draft: SegmentDraft, vectors: Iterable[Vectors], plan: SegmentPlan, stages: ProgressBars | None = None
) -> Segment:
    """Finishes a draft that has documents. The caller moves its folder to the segment's path."""
    folder, total, stages = draft.folder, draft.passages, stages or ProgressBars()
    write_vectors(folder, _counted(vectors, stages, total))
    texts = stages.counting("Indexing words", draft.keyword_texts(), total)
    keywords = write_keyword_index(folder / KEYWORDS_FOLDER, texts)
    write_fields(folder, draft.db)
    draft.finish()
    advance = stages.begin("Indexing vectors", total)
    tuning = write_index(folder, map_vectors(folder, total), plan.kind, plan.min_recall, advance)
    return Segment(
        path=new_segment_path(plan.place),
        seal=seal_segment(folder, keywords.first_key),
        reading=plan.reading,
        index=tuning,
        rows=total,
        documents=draft.documents,
        passages=total,
    )


def new_segment_path(place: str) -> str:
    return f"{place}/{secrets.token_hex(8)}"


def _counted(vectors: Iterable[Vectors], stages: ProgressBars, total: int) -> Iterator[Vectors]:
    advance = stages.begin("Embedding passages", total)
    for block in vectors:
        yield block
        advance(len(block))

"""Chooses the segments that are worth merging, and merges them into one without their deleted documents."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from triton_rag.ingest.assembly import SegmentPlan, assemble
from triton_rag.ingest.embedding import StoredVectors
from triton_rag.ingest.uploads.originals import carry_original
from triton_rag.store.arrays import blocks
from triton_rag.store.contents import Contents
from triton_rag.store.draft import SegmentDraft, encode
from triton_rag.store.segment import Segment

# Each segment adds a little to every search.
_MOST_SEGMENTS = 4
_MOST_DELETED_SHARE = 0.2
_BLOCK = 4096


def worth_merging(segments: Sequence[Segment]) -> list[Segment]:
    """Returns those with many deletions and, if there are too many segments, the smallest ones.

    A segment joins the smaller ones only if they have half its size, so no passage is copied often.
    """
    by_size = sorted(segments, key=lambda segment: segment.passages)
    count = 0
    if len(segments) > _MOST_SEGMENTS:
        sizes = [segment.passages for segment in by_size]
        count = max((n + 1 for n in range(1, len(sizes)) if sizes[n] <= 2 * sum(sizes[:n])), default=0)
    wasteful = [each for each in by_size[count:] if each.passages < each.rows * (1 - _MOST_DELETED_SHARE)]
    return by_size[:count] + wasteful


def is_fragmented(segments: Sequence[Segment]) -> bool:
    return len(segments) > 1 or any(segment.deleted for segment in segments)


def copy_contents(contents: Contents, draft: SegmentDraft) -> None:
    """Fills a draft in order of file id, as a fresh build does."""
    for file in contents.files():
        for document in contents.documents(file):
            draft.copy(contents, document)
        if contents.segments[file.segment].holds_uploads:
            file = carry_original(contents, file, draft.folder)
        elif not contents.is_whole(file):
            file = file._replace(checksum=None, problems=encode([]))
        draft.end_file(file)


def merge(contents: Contents, folder: Path, plan: SegmentPlan) -> Segment:
    """Writes the documents to a new segment in this folder, with the vectors that they have."""
    stored = StoredVectors(contents)
    with closing(SegmentDraft(folder)) as draft:
        copy_contents(contents, draft)
        digests = blocks((digest for digest, _ in draft.texts()), _BLOCK)
        return assemble(draft, map(stored.get_all, digests), plan)

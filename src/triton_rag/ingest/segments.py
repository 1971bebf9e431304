"""Turns a draft and its vectors into a segment, and merges segments without their deleted documents."""

import secrets
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import IO, NamedTuple

from triton_rag.documents.pool import Pool
from triton_rag.documents.readers.json_lines import record_lines
from triton_rag.ingest.progress import ProgressBars
from triton_rag.search.approximate import choose_kind, write_index
from triton_rag.search.fields import write_fields
from triton_rag.search.keywords import (
    KEYWORDS_FOLDER,
    join_keyword_indexes,
    new_first_key,
    write_keyword_part,
)
from triton_rag.settings.index import IndexSettings
from triton_rag.store.arrays import Vectors, map_vectors, write_vectors
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.disk import checksum, link_or_copy
from triton_rag.store.draft import SegmentDraft, encode
from triton_rag.store.embeddings import StoredVectors
from triton_rag.store.manifest import SMALL_ROWS, Segment
from triton_rag.store.segment import ORIGINALS, seal_segment
from triton_rag.store.tables import FileRecord

# Takes (digest, text) pairs, and yields their vectors in blocks.
Embed = Callable[[Iterable[tuple[bytes, str]]], Iterable[Vectors]]

# Each segment adds a little to every search.
_MOST_SEGMENTS = 4
_MOST_DELETED_SHARE = 0.2
# So does each part of a keyword index. Workers write them side by side.
_ROWS_IN_A_PART, _MOST_PARTS = 4000, 12


class SegmentPlan(NamedTuple):
    # SOURCES or UPLOADS.
    place: str
    reading: str
    settings: IndexSettings
    # A small segment that stands beside others is always flat.
    is_added: bool = True
    pool: Pool | None = None


def assemble(
    folder: CollectionFolder,
    draft: SegmentDraft,
    embed: Embed,
    plan: SegmentPlan,
    stages: ProgressBars | None = None,
) -> Segment:
    """Finishes a draft that has documents, and stages it for a commit."""
    built, total, stages = draft.folder, draft.passages, stages or ProgressBars()
    write_fields(draft)
    draft.finish()
    keywords = _start_keywords(built, total, first_key := new_first_key(), plan.pool)
    skipped = draft.unembedded_rows()
    advance = stages.begin("Embedding passages", total - len(skipped))
    write_vectors(built, _counted(embed(draft.texts()), advance), skipped)
    join_keyword_indexes(built / KEYWORDS_FOLDER, [finish() for finish in keywords])
    kind = "flat" if plan.is_added and total <= SMALL_ROWS else choose_kind(plan.settings, total)
    advance = stages.begin("Indexing vectors", total)
    segment = Segment(
        index=write_index(built, map_vectors(built, total), kind, plan.settings.min_recall, advance),
        seal=seal_segment(built, first_key),
        path=f"{plan.place}/{secrets.token_hex(8)}",
        reading=plan.reading,
        rows=total,
        documents=draft.documents,
        passages=total,
    )
    folder.stage(built, segment)
    return segment


def merge(
    folder: CollectionFolder,
    segments: Sequence[Segment],
    plan: SegmentPlan,
    embed: Embed | None = None,
    stages: ProgressBars | None = None,
) -> Segment:
    """Writes the documents in order of file id, as a fresh build does. By default they keep their vectors."""
    with folder.open(segments) as contents, closing(SegmentDraft(folder.new_scratch())) as draft:
        for file in contents.files():
            for document in contents.documents(file):
                draft.copy(contents, document)
            draft.end_file(carry_file(contents, file, draft.folder))
        return assemble(folder, draft, embed or StoredVectors(contents).of, plan, stages)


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


def carry_file(contents: Contents, file: FileRecord, segment: Path) -> FileRecord:
    """Returns a file's record for a new segment. An upload's original goes along, less deleted records."""
    is_whole, source = contents.is_whole(file), contents.original(file)
    if not contents.is_uploaded(file):
        return file if is_whole else file._replace(checksum=None, problems=encode([]))
    if not is_whole:
        with tempfile.NamedTemporaryFile(dir=segment) as remaining:
            write_records(source, {document.id for document in contents.documents(file)}, remaining.file)
            return file._replace(checksum=store_original(Path(remaining.name), segment).name)
    (segment / ORIGINALS).mkdir(exist_ok=True)
    if not (target := segment / ORIGINALS / source.name).exists():
        link_or_copy(source, target)
    return file


def store_original(source: Path, segment: Path) -> Path:
    """Copies a file into a segment that is being written, and returns the copy, named by its checksum."""
    (folder := segment / ORIGINALS).mkdir(exist_ok=True)
    copy = shutil.copyfile(source, folder / "new")
    return copy.rename(folder / checksum(copy))


def write_records(original: Path, ids: Collection[str], target: IO[bytes]) -> None:
    """Writes the lines of some records of a JSON Lines file, in UTF-8."""
    target.writelines(f"{line}\n".encode() for record_id, line in record_lines(original) if record_id in ids)
    target.flush()


def _start_keywords(
    built: Path, rows: int, first_key: int, pool: Pool | None
) -> Sequence[Callable[[], Path]]:
    count = min(rows // _ROWS_IN_A_PART, _MOST_PARTS) or 1
    cuts = (rows * number // count for number in range(count + 1))
    parts = [partial(write_keyword_part, built, first_key, *span) for span in pairwise(cuts)]
    return list(map(pool.start, parts)) if pool and rows >= _ROWS_IN_A_PART else parts


def _counted(vectors: Iterable[Vectors], advance: Callable[[int], None]) -> Iterator[Vectors]:
    for block in vectors:
        yield block
        advance(len(block))

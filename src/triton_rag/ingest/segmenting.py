"""Stores what a build changed as one new segment, into which it may merge some of the base release's."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing

from msgspec.structs import replace

from triton_rag.ingest.assembly import SegmentPlan, assemble, new_segment_path
from triton_rag.ingest.merging import copy_contents, worth_merging
from triton_rag.ingest.progress import ProgressBars
from triton_rag.search.approximate import choose_added_kind
from triton_rag.settings.index import IndexSettings
from triton_rag.store.arrays import Vectors
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.disk import link_or_copy, sync
from triton_rag.store.draft import SegmentDraft
from triton_rag.store.recipe import BuildInputs
from triton_rag.store.segment import SMALL_ROWS, SOURCES, Segment


def choose_merged(kept: Sequence[Segment], draft: SegmentDraft) -> list[Segment]:
    """Returns the segments to merge with the draft. A small collection is always written whole."""
    is_small = draft.passages + sum(segment.passages for segment in kept) <= SMALL_ROWS
    return list(kept) if is_small else worth_merging(kept)


def write_segments(
    folder: CollectionFolder,
    kept: Sequence[Segment],
    merged: Sequence[Segment],
    draft: SegmentDraft,
    embed: Callable[[SegmentDraft], Iterable[Vectors]],
    inputs: BuildInputs,
    settings: IndexSettings,
    stages: ProgressBars,
) -> tuple[Segment, ...]:
    """Returns the new release's segments, all of them in place."""
    segments = [_outside_its_release(folder, segment) for segment in kept if segment not in merged]
    with ExitStack() as opened:
        if merged:
            contents = opened.enter_context(Contents(folder.path, [*merged, draft.as_segment()]))
            draft = opened.enter_context(closing(SegmentDraft(folder.new_scratch())))
            copy_contents(contents, draft)
        if draft.documents:
            kind = choose_added_kind(settings, draft.passages) if segments else inputs.kind
            plan = SegmentPlan(SOURCES, inputs.reading, kind, inputs.min_recall)
            segments.append(assemble(draft, embed(draft), plan, stages))
            folder.add(draft.folder, segments[-1].path)
    return tuple(segments)


def _outside_its_release(folder: CollectionFolder, segment: Segment) -> Segment:
    """Gives the files of a format 1 release a second home, since that release will be pruned."""
    if segment.path.startswith(SOURCES):
        return segment
    scratch = folder.new_scratch()
    shutil.copytree(folder.path / segment.path, scratch, copy_function=link_or_copy, dirs_exist_ok=True)
    for path in (*scratch.iterdir(), scratch):
        sync(path)
    moved = replace(segment, path=new_segment_path(SOURCES))
    folder.add(scratch, moved.path)
    return moved

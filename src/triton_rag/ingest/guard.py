"""Counts what a release would change, and holds back one that would lose too many documents."""

from collections import Counter
from typing import NamedTuple

from triton_rag.documents.scan import Scan
from triton_rag.errors import RagError
from triton_rag.ingest.mirror import Mirror
from triton_rag.ingest.sources.addresses import LocalSource, Source
from triton_rag.ingest.sources.selection import Selection
from triton_rag.store.contents import Contents

_GUARDED_ABOVE = 10
_GUARDED_PERCENT = 20
_PROBLEMS_IN_AN_ERROR = 10


class Changes(NamedTuple):
    """Counts of documents. `moved` ones come from another file."""

    added: int = 0
    changed: int = 0
    removed: int = 0
    moved: int = 0


def count_changes(base: Contents, new: Contents) -> Changes:
    if not base.segments:
        return Changes(added=sum(segment.documents for segment in new.segments))
    counts = Counter[str]()
    for old, now in base.differences(new):
        if old and now:
            counts["changed"] += old.content != now.content
            counts["moved"] += old.place != now.place
        else:
            counts["removed" if old else "added"] += 1
    return Changes(**counts)


def guard(
    collection: str, before: int, changes: Changes, selection: Selection, found: Scan, mirror: Mirror
) -> None:
    is_small, removed = before <= _GUARDED_ABOVE, changes.removed
    if before + changes.added == removed and not (is_small and 0 < removed == mirror.documents_withdrawn):
        raise RagError(_nothing_to_index(selection, found, mirror, before))
    loss = f"this would remove {removed} of the {before} documents in collection {collection!r}"
    cure = "To keep the recorded sources add --add, and to remove the documents add --force"
    if removed and (
        lost := [each for each in selection.dropped if _is_lost(each, selection, removed == before)]
    ):
        names = f"{lost[0]} and {len(lost) - 1:,} more" if lost[1:] else lost[0]
        raise RagError(f"{loss}, since these sources leave out {names}, so the live release stays. {cure}")
    if not is_small and removed * 100 > before * _GUARDED_PERCENT:
        raise RagError(
            f"{loss}, which is over {_GUARDED_PERCENT}%, so the live release stays. "
            f"Check the paths and that their drives are mounted. {cure}"
        )


def _is_lost(dropped: Source, selection: Selection, nothing_stays: bool) -> bool:
    """A path that is gone has moved or was deleted, unless nothing stays: then its drive may be unmounted."""
    if not isinstance(dropped, LocalSource):
        return True
    folders = (source.path for source in selection.sources if isinstance(source, LocalSource))
    return not any(map(dropped.path.is_relative_to, folders)) and (nothing_stays or dropped.path.exists())


def _nothing_to_index(selection: Selection, found: Scan, mirror: Mirror, before: int) -> str:
    lines, problems = [f"found no document with text in {', '.join(selection.names)}"], mirror.report.skipped
    lines += [f"  {problem.id}: {problem.cause}" for problem in problems[:_PROBLEMS_IN_AN_ERROR]]
    if len(problems) > _PROBLEMS_IN_AN_ERROR:
        lines.append(f"  and {len(problems) - _PROBLEMS_IN_AN_ERROR} more")
    lines += [f"  unsupported {kind}: {count}" for kind, count in found.unsupported.most_common()]
    cure = f", or add --force to remove all {before} documents" if before else ""
    return "\n".join([*lines, f"Check the paths and that their drives are mounted{cure}"])

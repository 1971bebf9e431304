"""Holds back a release that would lose too many of the sources' documents."""

from triton_rag.documents.model import Problem
from triton_rag.documents.scan import Scan
from triton_rag.errors import RagError
from triton_rag.ingest.comparing import Changes
from triton_rag.ingest.sources.selection import Selection
from triton_rag.store.manifest import Manifest

_GUARDED_ABOVE = 10
_GUARDED_PERCENT = 20
_PROBLEMS_IN_AN_ERROR = 10


def guard(
    collection: str,
    base: Manifest | None,
    changes: Changes,
    selection: Selection,
    found: Scan,
    problems: list[Problem],
    force: bool,
) -> None:
    before = base.documents if base else 0
    if before + changes.added == changes.removed and not (force and base):
        raise RagError(_nothing_to_index(selection, found, problems, before))
    if not force and before > _GUARDED_ABOVE and changes.removed * 100 > before * _GUARDED_PERCENT:
        raise RagError(
            f"this would remove {changes.removed} of the {before} documents in collection "
            f"{collection!r}, which is over {_GUARDED_PERCENT}%, so the live release stays. "
            "Check the paths and that their drives are mounted. To keep the recorded sources add --add, "
            "and to remove the documents add --force"
        )


def _nothing_to_index(selection: Selection, found: Scan, problems: list[Problem], before: int) -> str:
    lines = [f"found no document with text in {', '.join(selection.names)}"]
    lines += [f"  {problem.id}: {problem.cause}" for problem in problems[:_PROBLEMS_IN_AN_ERROR]]
    if len(problems) > _PROBLEMS_IN_AN_ERROR:
        lines.append(f"  and {len(problems) - _PROBLEMS_IN_AN_ERROR} more")
    lines += [f"  unsupported {kind}: {count}" for kind, count in found.unsupported.most_common()]
    cure = f", or add --force to remove all {before} documents" if before else ""
    return "\n".join([*lines, f"Check the paths and that their drives are mounted{cure}"])

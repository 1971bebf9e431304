"""Finds the replies that may overturn an e-mail. They seldom repeat its words, so they score far below it."""

from collections.abc import Sequence

from triton_rag.documents.quotations import is_quoted, thread_of
from triton_rag.rag.model import Candidate
from triton_rag.types import Passage

_BEST_REPLIES = 2


def later_replies(candidates: Sequence[Candidate]) -> list[Candidate]:
    """If the first candidate is an e-mail: the best-ranked later messages of its thread, and the newest."""
    if not candidates or not (thread := _thread(first := candidates[0].passage)):
        return []
    later = [c for c in candidates[1:] if _thread(c.passage) == thread and _may_follow(c.passage, first)]
    newest = max(later, key=lambda candidate: _position(candidate.passage), default=None)
    return [c for rank, c in enumerate(later) if rank < _BEST_REPLIES or c is newest]


def _thread(passage: Passage) -> str | None:
    return thread_of(passage.doc_id, passage.title, passage.heading)


def _may_follow(passage: Passage, first: Passage) -> bool:
    if is_quoted(passage.heading):
        return False
    if passage.doc_id == first.doc_id:
        # A mailbox runs from old to new, but a reply stands above what it quotes.
        return is_quoted(first.heading) or passage.start > first.start
    return _position(passage)[0] >= _position(first)[0]


def _position(passage: Passage) -> tuple[str, int]:
    return str(passage.metadata.get("date", "")), passage.start

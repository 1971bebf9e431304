"""Chooses the passages for the prompt: as few as the scores allow."""

import bisect
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from triton_rag.rag.context.replies import later_replies
from triton_rag.rag.model import Candidate, Question, Retrieved
from triton_rag.settings.retrieval import ContextSettings
from triton_rag.types import Passage


def select_context(
    question: Question, retrieved: Retrieved, settings: ContextSettings, count_tokens: Callable[[str], int]
) -> list[Candidate]:
    """The prompt's passages, best first. An empty list means that the documents hold no answer."""
    if is_refused(retrieved, settings):
        return []
    wanted = _warranted(retrieved.candidates, settings.margin)
    wanted += [reply for reply in later_replies(retrieved.candidates) if reply not in wanted]
    if settings.merge:
        wanted = _without_duplicates(wanted)
    chosen: list[Candidate] = []
    room = settings.max_tokens
    for candidate in wanted[: question.max_passages or settings.max_passages]:
        tokens = count_tokens(candidate.passage.text)
        if tokens <= room:
            chosen.append(candidate)
            room -= tokens
        elif not chosen:
            return [_shortened(candidate, room, count_tokens)]
    chosen.sort(key=lambda candidate: -candidate.score)
    return _merge_neighbours(chosen) if settings.merge else chosen


def best_relevance(retrieved: Retrieved) -> float | None:
    return max((c.relevance for c in retrieved.candidates if c.relevance is not None), default=None)


def is_refused(retrieved: Retrieved, settings: ContextSettings) -> bool:
    """Fused scores are relative, so without the reranker only an empty result is refused."""
    if (best := best_relevance(retrieved)) is None:
        return not retrieved.candidates
    return settings.refuse and best < settings.min_relevance


def _warranted(candidates: Sequence[Candidate], margin: float) -> list[Candidate]:
    """The first result, then those near the reranker's best, in the order in which they deserve room."""
    logits = [(c.relevance, c) for c in candidates if c.relevance is not None]
    if not logits:
        return list(candidates)
    logits.sort(key=lambda pair: -pair[0])
    near = [c for logit, c in logits if logit >= logits[0][0] - margin]
    # Keywords and vectors together can outvote the reranker, but its favourite goes in too.
    return [candidates[0], *(c for c in near if c is not candidates[0])]


def _without_duplicates(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Drops a passage that repeats one already kept. Near copies stay: a figure may be all that differs."""
    kept: dict[tuple[str, str], Candidate] = {}
    for candidate in candidates:
        passage = candidate.passage
        text = " ".join(passage.text.casefold().split())
        # A short text such as "30 days" means what its title and heading say.
        subject = f"{passage.title}\n{passage.heading}" if len(text) < 40 else ""
        kept.setdefault((subject, text), candidate)
    return list(kept.values())


def _shortened(candidate: Candidate, tokens: int, count_tokens: Callable[[str], int]) -> Candidate:
    passage = candidate.passage
    fits = bisect.bisect_right(
        range(1, len(passage.text)), tokens, key=lambda n: count_tokens(passage.text[:n])
    )
    return replace(candidate, passage=replace(passage, text=passage.text[:fits], end=passage.start + fits))


def _merge_neighbours(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Joins passages that overlap or touch. The result has the place and the scores of its best part."""
    merged: list[tuple[int, Candidate]] = []
    for rank, candidate in sorted(
        enumerate(candidates), key=lambda c: (c[1].passage.doc_id, c[1].passage.start)
    ):
        if merged and (joined := _joined(merged[-1][1].passage, candidate.passage)):
            rank, best = min(merged.pop(), (rank, candidate))
            candidate = replace(best, passage=joined)
        merged.append((rank, candidate))
    return [candidate for _, candidate in sorted(merged)]


def _joined(first: Passage, second: Passage) -> Passage | None:
    """A source names one page and one heading, so passages that differ in those stay apart."""
    same_place = (first.doc_id, first.page, first.heading) == (second.doc_id, second.page, second.heading)
    if not same_place or second.start > first.end:
        return None
    rest = second.text[first.end - second.start :]
    return replace(first, text=first.text + rest, end=first.end + len(rest))

"""Puts the chosen passages in the order in which the LLM reads them, and joins neighbours."""

import math
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from triton_rag.rag.model import Candidate, Excerpt
from triton_rag.types import Passage


def arrange(
    by_search: Sequence[Sequence[Candidate]], excerpts: Sequence[Excerpt], merge: bool
) -> list[Candidate]:
    """What a further search adds goes last, so that the engine finds the earlier sources in its cache."""
    runs = [run for chosen in by_search for run in _runs(chosen, excerpts)]
    sources: list[Candidate] = []
    # Each source takes the score of the best passage from it on, so that the scores still fall.
    for source in reversed([source for run in runs for source in (_merged(run) if merge else run)]):
        sources.insert(
            0, replace(source, score=max(source.score, sources[0].score if sources else -math.inf))
        )
    return sources


def _runs(chosen: Sequence[Candidate], excerpts: Sequence[Excerpt]) -> list[list[Candidate]]:
    """Neighbours, and the parts of an excerpt, form a run in reading order. The best run comes first."""
    # Newest parts come first, then the other excerpts, then the rest.
    standing = {row: (part.reason == "newest", True) for part in excerpts[::-1] for row in part.rows}
    runs: list[list[Candidate]] = []
    for candidate in sorted(chosen, key=lambda candidate: candidate.row):
        last = runs[-1][-1] if runs else None
        if (
            last
            and (last.document, standing.get(last.row)) == (candidate.document, standing.get(candidate.row))
            and (candidate.row == last.row + 1 or candidate.row in standing)
        ):
            runs[-1].append(candidate)
        else:
            runs.append([candidate])
    runs.sort(
        key=lambda run: (standing.get(run[0].row, (False, False)), max(c.score for c in run)), reverse=True
    )
    return runs


def _merged(run: list[Candidate]) -> list[Candidate]:
    """A joined passage has the scores of its best part."""
    merged = run[:1]
    for before, candidate in pairwise(run):
        if candidate.row == before.row + 1 and (joined := _joined(merged[-1].passage, candidate.passage)):
            candidate = replace(max(merged.pop(), candidate, key=lambda c: c.score), passage=joined)
        merged.append(candidate)
    return merged


def _joined(first: Passage, second: Passage) -> Passage | None:
    """A source names one page and one heading, so passages that differ in those stay apart."""
    gap = second.gap or ""
    if (first.page, first.heading) != (second.page, second.heading) or second.start > first.end + len(gap):
        return None
    rest = (gap + second.text)[first.end + len(gap) - second.start :]
    return replace(first, text=first.text + rest, end=first.end + len(rest))

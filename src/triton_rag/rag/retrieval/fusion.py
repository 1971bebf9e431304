"""Puts scores from different sources on one scale, and mixes them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from triton_rag.rag.model import Candidate
from triton_rag.types import Hit

# Logits that lie closer together than this are not stretched, so a near tie stays one.
_LEAST_LOGIT_SPREAD = 8.0
# The share of a search score that each logit of handicap leaves.
_LEFT_BY_A_LOGIT = 0.88

# A row and its score. Hundreds are made for each question, and a `Hit` is slower to make.
Scored = tuple[int, float]


def rescale(hits: Sequence[Hit], floor: float | None = None) -> list[Scored]:
    """Maps the best hit to 1, and `floor` (by default the worst hit) to 0."""
    if not hits:
        return []
    low = hits[-1].score if floor is None else floor
    spread = hits[0].score - low
    return [(row, (score - low) / spread if spread > 0 else 1.0) for row, score in hits]


def fuse(rankings: Iterable[tuple[float, Iterable[Scored]]]) -> dict[int, float]:
    """Returns each row's weighted sum of scores. A row that a ranking lacks gets 0 from it."""
    totals: defaultdict[int, float] = defaultdict(float)
    for weight, hits in rankings:
        for row, score in hits:
            totals[row] += weight * score
    return totals


def best_hits(scores: dict[int, float], count: int) -> list[Hit]:
    best = sorted([(-score, row) for row, score in scores.items()])[:count]
    return [Hit(row, -negated) for negated, row in best]


def blend(candidates: Sequence[Candidate], weight: float) -> list[Candidate]:
    """Mixes the reranker's logits and the handicaps into the fused scores, and sorts by the result."""
    logits = [candidate.standing for candidate in candidates if candidate.standing is not None]
    low = min(logits, default=0.0)
    spread, weight = max(max(logits, default=0.0) - low, _LEAST_LOGIT_SPREAD), weight if logits else 0.0
    blended = [
        replace(
            c,
            score=(1 - weight) * c.score * _LEFT_BY_A_LOGIT**c.handicap
            + (0 if c.standing is None else weight * (c.standing - low) / spread),
        )
        for c in candidates
    ]
    return sorted(blended, key=lambda candidate: -candidate.score)

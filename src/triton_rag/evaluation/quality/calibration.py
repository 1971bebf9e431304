"""What other values of `context.min_relevance` would do to the same questions."""

import math
from collections.abc import Sequence
from typing import TypedDict

from triton_rag.evaluation.model import Outcome

# Shares of answerable questions that a user might accept to lose.
_BUDGETS = (0.0, 0.01, 0.02, 0.05, 0.1)
_SUGGESTED_BUDGET = 0.05


class Threshold(TypedDict):
    min_relevance: float
    answerable_refused: float | None
    unanswerable_answered: float | None
    current: bool
    suggested: bool


def calibrate(outcomes: Sequence[Outcome], current: float | None) -> list[Threshold]:
    """The current threshold and the highest within each budget, in order. Empty if nothing was reranked."""
    answerable = [o.best_relevance for o in outcomes if o.example.answerable]
    unanswerable = [o.best_relevance for o in outcomes if not o.example.answerable]
    if all(o.best_relevance is None for o in outcomes):
        return []
    scores = sorted(score for score in answerable if score is not None)
    within = {
        budget: math.floor(100 * scores[min(int(budget * len(answerable)), len(scores) - 1)]) / 100
        for budget in _BUDGETS
        if scores
    }
    values = sorted({*within.values(), *([] if current is None else [current])})
    # The lowest that catches as much, since a higher one only refuses more good questions.
    suggested = None
    if within and unanswerable:
        most = _refused(unanswerable, within[_SUGGESTED_BUDGET])
        suggested = next(value for value in values if _refused(unanswerable, value) == most)
    return [
        Threshold(
            min_relevance=value,
            answerable_refused=_refused(answerable, value) if answerable else None,
            unanswerable_answered=1 - _refused(unanswerable, value) if unanswerable else None,
            current=value == current,
            suggested=value == suggested,
        )
        for value in values
    ]


def _refused(scores: Sequence[float | None], threshold: float) -> float:
    return sum(score is not None and score < threshold for score in scores) / len(scores)

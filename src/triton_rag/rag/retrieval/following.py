"""Tells a follow-up from a change of subject, by what the question finds with and without the history."""

from collections.abc import Sequence
from statistics import fmean

from triton_rag.rag.model import Candidate, Query
from triton_rag.rag.question.followups import own_words, points_back
from triton_rag.rag.retrieval.fusion import best_hits
from triton_rag.rag.retrieval.reach import Reach
from triton_rag.store.arrays import Vectors

# A question that has this many words of its own, and no pronoun, can stand alone.
_STANDS_ALONE = 3
_PASSAGES_COMPARED = 3
# Cosines: the least that ties a question to a passage, and how much nearer another subject must be.
_TIED, _FIRMLY_TIED, _NEARER = 0.08, 0.3, 0.35
# The earlier turns give a passage at most this many times the search score that a new question gives it.
_MAX_LIFT = 4
# A passage with this logit has nothing to do with the question. Each logit above it allows `_LIFT` more.
_UNRELATED = -9.0
_LIFT = 0.5
# One with this logit is at least on the subject.
RELATED = -2.0
_ANSWERS = 0.0

# A passage's logit against each of the query's texts.
Logits = Sequence[float]


def follows_up(
    text: str, vector: Vectors, nearest: float, scores: Sequence[dict[int, float]], reach: Reach
) -> bool:
    """`nearest` is the question's best cosine alone, and `scores` are by row for each of its texts."""
    own = own_words(text)
    if len(own) >= _STANDS_ALONE and not points_back(text):
        return False
    alone, after = scores[:2]
    from_history = {row: score - alone.get(row, 0) / 2 for row, score in after.items()}
    rows, terms = [row for row, _ in best_hits(from_history, _PASSAGES_COMPARED)], reach.terms(" ".join(own))
    tie = max(
        (hit.score for row in rows for hit in reach.within(range(row, row + 1), vector, 1)), default=0.0
    )
    held = {term for each in reach.terms_held(rows, terms) for term in each}
    # A word that no document has is more likely a new subject than another word for something in the old one.
    least = _TIED if all(reach.by_keywords(word, 1) for word in own) else _FIRMLY_TIED
    return (tie > least or held == set(terms)) and nearest - tie < _NEARER


def without_old_subject(alone: dict[int, float], after: dict[int, float]) -> dict[int, float]:
    return {row: min(score, _MAX_LIFT * alone.get(row, 0)) for row, score in after.items()}


def changes_subject(terms: list[str], table: Sequence[tuple[Candidate, Logits]]) -> bool:
    """Whether a seeming follow-up is answered alone, while the history leads to a passage that ignores it."""
    leader, logits = max(table, key=lambda each: fmean(each[1][:2]))
    is_answered = any(row[0] > _ANSWERS and len(candidate.terms) == len(terms) for candidate, row in table)
    return is_answered and not leader.terms and logits[0] < _UNRELATED


def is_old_subject(candidate: Candidate, query: Query, logits: Logits) -> bool:
    """Whether the passage answers the earlier turns, and has nothing to do with the new question."""
    if not query.earlier or query.follows_up or candidate.terms:
        return False
    alone, after_earlier, *rewritten = logits
    return max([alone, *rewritten]) < _UNRELATED and after_earlier > RELATED


def combine_logits(query: Query, table: Sequence[Logits]) -> list[float]:
    """Returns one relevance for each passage."""
    asked = [row[: len(row) - len(query.rewrites)] for row in table]
    means = [fmean(row) for row in asked]
    if query.follows_up and table:
        # The right passage suits both texts. Neither is a proper question, though, so both score low:
        # the better of the leader's two logits sets the level, so that good follow-ups are not refused.
        lift = max(asked[means.index(max(means))]) - max(means)
        relevances = [mean + lift for mean in means]
    else:
        # The earlier turns only lift a passage that suits the question.
        relevances = [
            row[0] + max(0, min(mean - row[0], (row[0] - _UNRELATED) * _LIFT))
            for row, mean in zip(asked, means, strict=True)
        ]
    return [max([own, *row[len(asked[0]) :]]) for own, row in zip(relevances, table, strict=True)]

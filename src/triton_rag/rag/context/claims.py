"""Weighs each passage's claim to a place in the prompt.

A small fitted model gives the odds that the answer needs a passage. It is wanted if those odds are worth its
length. `benchmarks/fit_selection.py` fits the model.
"""

import json
import math
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from triton_rag.rag.context.replies import later_replies
from triton_rag.rag.context.signs import Signs, describe
from triton_rag.rag.model import PASSED_OVER, Candidate, Retrieved
from triton_rag.settings.retrieval import ContextSettings

MODEL_FILE = Path(__file__).with_name("selection.json")

# At the usual margin, a passage of 1,000 characters is wanted from about these odds on.
_USUAL_MARGIN, _LEAST_ODDS = 3.0, 0.0155
_ODDS_BY_MARGIN = 0.5
# The longer a prompt already is, the better the odds must be.
_USUAL_CHARS, _ODDS_BY_LENGTH = 3000, 0.5
# What its label costs.
_CHARS_OF_A_LABEL = 100
# A target whose best logit trails by this much has nothing on the subject.
_FAR_BEHIND = 10.0
_WITHOUT_RERANKER = 5
# The first of these signs that a passage shows is given as the reason for sending it.
_REASONS = {
    "named_by_question": "the question names its document",
    "named_by_leader": "a leading passage names its document",
    "row_match": "has a table row that the question names",
    "near_best": "near the first result",
    "in_block": "in the same list, table or code block",
    "in_section": "in the same section",
    "before_in_section": "in the same section",
    "second_search": "found by the second search",
    "missing_held": "has words of the question that the first result lacks",
    "without_headings": "next to a passage that was sent",
    "in_other_section": "next to a passage that was sent",
    "first_document": "in the first result's document",
}
_SHOWN = 0.3
_SIDES = 3
_ONE_SECTION, _CLOSE = ("in_block", "in_section", "before_in_section"), 0.45


class Claim(NamedTuple):
    candidate: Candidate
    # It is wanted if this is 0 or more.
    strength: float
    reason: str


class SelectionModel(NamedTuple):
    """One hidden layer."""

    signs: list[str]
    hidden: NDArray[np.float64]
    hidden_bias: NDArray[np.float64]
    output: NDArray[np.float64]
    output_bias: NDArray[np.float64]

    def log_odds(self, rows: Sequence[Signs]) -> list[float]:
        inputs = np.array([[row[name] for name in self.signs] for row in rows], np.float64)
        return (
            np.maximum(inputs @ self.hidden + self.hidden_bias, 0) @ self.output + self.output_bias
        ).tolist()


@cache
def selection_model() -> SelectionModel:
    stored = json.loads(MODEL_FILE.read_text())
    return SelectionModel(stored.pop("signs"), **{name: np.array(value) for name, value in stored.items()})


def weigh_claims(found: Retrieved, settings: ContextSettings, max_passages: int | None) -> list[Claim]:
    """Returns each passage's claim, in the order in which they get room."""
    if all(candidate.relevance is None for candidate in (*found.candidates, *found.linked)):
        count = max_passages or _WITHOUT_RERANKER
        return [
            Claim(candidate, 0 if rank < count else -math.inf, "among the first results")
            for rank, candidate in enumerate(each for each in found.candidates if not each.is_needless)
        ]
    by_target = [_claims(found, ranked, settings) for ranked in contests(found)]
    # Targets take turns, so that each gets its share.
    turns = sorted(
        ((turn, claim) for claims in by_target for turn, claim in enumerate(claims)), key=lambda t: t[0]
    )
    claims = [claim for _, claim in turns]
    replies = later_replies(found.candidates) if settings.expand else []
    claims[1:1] = [Claim(reply, 0, "a later reply to the first result") for reply in replies]
    return claims


def contests(found: Retrieved) -> list[list[Candidate]]:
    """Returns the candidates of each target, best first. Those of no target compete with the leading one."""
    everyone = [c for c in (*found.candidates, *found.linked) if not c.is_needless]
    best = max(c.standing for c in everyone if c.standing is not None)
    leading = next((c.target for c in everyone if c.target not in (None, PASSED_OVER)), None)
    by_target: dict[int | None, list[Candidate]] = {leading: []}
    for candidate in everyone:
        # A look-alike's figure is a wrong answer, unless nothing else comes near it.
        if candidate.target != PASSED_OVER or candidate.standing == best:
            is_aimed = candidate.target not in (None, PASSED_OVER)
            by_target.setdefault(candidate.target if is_aimed else leading, []).append(candidate)
    bests = [
        max((c.standing for c in each if c.standing is not None), default=None) for each in by_target.values()
    ]
    pairs = zip(by_target.values(), bests, strict=True)
    return [ranked for ranked, own in pairs if own is not None and own > best - _FAR_BEHIND]


def _claims(found: Retrieved, ranked: list[Candidate], settings: ContextSettings) -> Iterator[Claim]:
    described = describe(found if settings.expand else replace(found, nearby=[]), ranked)
    bar = math.log(_LEAST_ODDS) - _ODDS_BY_MARGIN * (settings.margin - _USUAL_MARGIN)
    odds = selection_model().log_odds([signs for _, signs in described])
    worths = [each - math.log(_characters(c) / 1000) for (c, _), each in zip(described, odds, strict=True)]
    yield Claim(ranked[0], math.inf, "the first result")
    sides = [candidate.row for candidate, signs in described if signs["new_document"]][:_SIDES]
    need, taken = found.query.need, _characters(ranked[0])
    for worth, (candidate, signs) in sorted(zip(worths, described, strict=True), key=lambda each: -each[0]):
        if candidate is not ranked[0]:
            taken += _characters(candidate)
            reason = next(
                (why for sign, why in _REASONS.items() if signs[sign] > _SHOWN), "may be needed too"
            )
            strength = worth - bar - _ODDS_BY_LENGTH * math.log(taken / _USUAL_CHARS)
            # Half a procedure or a comparison is a wrong answer, whatever the odds of each part.
            is_step = need == "section" and max(signs[tie] for tie in _ONE_SECTION) > _CLOSE
            is_side = need in ("comparison", "summary") and candidate.row in sides
            yield Claim(candidate, max(strength, 0) if is_step or is_side else strength, reason)


def _characters(candidate: Candidate) -> int:
    return len(candidate.passage.text) + _CHARS_OF_A_LABEL

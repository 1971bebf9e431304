"""Weighs each passage's claim to a place in the prompt.

A claim's strength is in the reranker's logits, and a passage is wanted if it is 0 or more. The first result
starts at the margin. The others start lower by as much as they trail it, and gain for each sign that the
answer needs them too. A wanted passage then passes its strength on to its neighbours, less with distance.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from triton_rag.rag.context.confidence import SURE
from triton_rag.rag.context.replies import later_replies
from triton_rag.rag.model import Candidate, Need, Retrieved
from triton_rag.rag.retrieval.excerpts import is_under
from triton_rag.rag.retrieval.second_search import names
from triton_rag.settings.retrieval import ContextSettings
from triton_rag.types import Passage

# Doubt is how far the best logit falls short of `SURE`. Each logit of doubt widens the margin, and moves
# weight from the reranker to the search score, since a reranker that likes nothing orders at random.
_MARGIN_PER_DOUBT = 0.15
_DISTRUST_PER_DOUBT = 0.04
_SEARCH_WEIGHT = 4.5
_SEARCH_WEIGHT_PER_DOUBT = 0.3
_WIDER_FOR: dict[Need, float] = {"fact": 0, "section": 1.5, "comparison": 2.5, "summary": 2.5}
# The margin also widens, by up to this, with the share of the question's terms that the first result lacks.
_WIDER_FOR_MISSING_TERMS = 2.0

# Gains.
_FOR_MISSING_TERMS = 2.0
_FOR_SECOND_SEARCH = 3.0
_FOR_SAME_DOCUMENT = 3.0
# A passage gains a logit for each halving of this length, down to the shortest, since it costs less.
_USUAL_CHARS, _SHORTEST_CHARS = 700, 200

# What a neighbour loses for each 1,000 characters up to its end.
_IN_SECTION = 1.5
_WITHOUT_HEADINGS = 5.0
_IN_OTHER_SECTION = 8.0

# Below this best logit, the first few results are all sent.
_UNSURE = -1.5
_SENT_WHEN_UNSURE = 5
_LEADERS = 2
# More sources than this confuse a model more than they help it.
_MAX_SECTIONS = 16
_WITHOUT_RERANKER = 5


class Claim(NamedTuple):
    candidate: Candidate
    strength: float
    reason: str


def weigh_claims(found: Retrieved, settings: ContextSettings, max_passages: int | None) -> list[Claim]:
    """Returns each passage's strongest claim, strongest first."""
    claims = list(_own_claims(found, settings.margin, max_passages or _WITHOUT_RERANKER))
    if settings.expand and claims:
        by_row, strongest_of_all = found.by_row(), claims[0].strength
        replies = later_replies(found.candidates)
        claims[1:1] = [
            Claim(reply, strongest_of_all, "a later reply to the first result") for reply in replies
        ]
        claims += [each for claim in claims if claim.strength >= 0 for each in _neighbours(claim, by_row)]
    strongest: dict[int, Claim] = {}
    sections: set[tuple[str, ...]] = set()
    for claim in sorted(claims, key=lambda claim: -claim.strength):
        section = (*claim.candidate.document, claim.candidate.passage.heading)
        if len(sections) < max(_MAX_SECTIONS, max_passages or 0):
            sections.add(section)
        is_in = section in sections
        strongest.setdefault(claim.candidate.row, claim if is_in else claim._replace(strength=-math.inf))
    return list(strongest.values())


def _own_claims(found: Retrieved, margin: float, unranked: int) -> Iterator[Claim]:
    everyone = [*found.candidates, *found.linked]
    if not (logits := [c.relevance for c in everyone if c.relevance is not None]):
        for rank, candidate in enumerate(found.candidates):
            yield Claim(candidate, margin if rank < unranked else -math.inf, "among the first results")
        return
    first, best, doubt = found.candidates[0], max(logits), max(0, SURE - max(logits))
    missing = {term for candidate in everyone for term in candidate.terms} - set(first.terms)
    margin += _MARGIN_PER_DOUBT * doubt + _WIDER_FOR[found.query.need]
    margin += _WIDER_FOR_MISSING_TERMS * len(missing) / max(len(found.terms), 1)
    yield Claim(first, margin, "the first result")

    others = sorted(
        ((min(logits) if c.relevance is None else c.relevance, c) for c in everyone[1:]),
        key=lambda pair: -pair[0],
    )
    leaders = [first, *(candidate for _, candidate in others[: _LEADERS - 1])]
    titles = {first.passage.title}
    for relevance, candidate in others:
        passage, is_new_title = candidate.passage, candidate.passage.title not in titles
        titles.add(passage.title)
        if is_new_title and names(found.query.text, passage.title):
            yield Claim(candidate, margin, "the question names its document")
        elif is_new_title and any(names(leader.passage.text, passage.title) for leader in leaders):
            yield Claim(candidate, margin, "a leading passage names its document")
        elif candidate.relevance == best:
            yield Claim(candidate, margin, "the reranker's favourite")
        elif best < _UNSURE and any(candidate is c for c in found.candidates[:_SENT_WHEN_UNSURE]):
            yield Claim(candidate, margin, "among the first results, none of which stands out")
        else:
            strength = margin - (best - relevance) * max(0, 1 - _DISTRUST_PER_DOUBT * doubt)
            strength -= (first.score - candidate.score) * (_SEARCH_WEIGHT + _SEARCH_WEIGHT_PER_DOUBT * doubt)
            strength += math.log2(_USUAL_CHARS / max(_SHORTEST_CHARS, len(passage.text)))
            held = len(missing.intersection(candidate.terms)) / max(len(missing), 1)
            gains = {
                "near the first result": 0.0,
                # In another document, those words are more likely the other side of a comparison.
                "has words of the question that the first result lacks": _FOR_MISSING_TERMS
                * held
                * (1 + is_new_title),
                "found by the second search": _FOR_SECOND_SEARCH * any(candidate is c for c in found.linked),
                "in the first result's document": _FOR_SAME_DOCUMENT * (candidate.document == first.document),
            }
            reason = next(iter(gains)) if strength >= 0 else max(gains, key=gains.__getitem__)
            yield Claim(candidate, min(margin, strength + sum(gains.values())), reason)


def _neighbours(anchor: Claim, by_row: Mapping[int, Candidate]) -> Iterator[Claim]:
    origin = anchor.candidate.passage
    for step in (1, -1):
        strength, last, in_block = anchor.strength, anchor.candidate, True
        while (near := by_row.get(last.row + step)) and near.passage.doc_id == origin.doc_id:
            in_block &= (near if step == 1 else last).passage.continues
            cost, reason = _distance(origin, near.passage, in_block)
            if (strength := strength - cost * len(near.passage.text) / 1000) < 0:
                break
            yield Claim(near, strength, reason)
            last = near


def _distance(origin: Passage, near: Passage, in_block: bool) -> tuple[float, str]:
    if in_block:
        return _IN_SECTION, "in the same list, table or code block"
    if origin.heading and is_under(near.heading, origin.heading):
        return _IN_SECTION, "in the same section"
    return (
        _IN_OTHER_SECTION if origin.heading or near.heading else _WITHOUT_HEADINGS,
        "next to a passage that was sent",
    )

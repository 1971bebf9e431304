"""Searches again within the documents that a question means. The others stay in the running."""

from collections.abc import Callable

from triton_rag.rag.model import PASSED_OVER, Candidate, Retrieved
from triton_rag.rag.retrieval.aiming import Aim
from triton_rag.rag.retrieval.reach import Reach

# Within the chosen documents, cosines that lie closer together than this are not stretched.
LEAST_SPREAD = 0.25

# How many candidates they get in all, and each target at the least.
_AIMED, _LEAST_AIMED = 30, 10
# This many times more are read, since a table's rows may lift it among them.
_OVERSAMPLING = 3
# What is left of a search score outside them.
_OUTSIDE = 0.75
# A look-alike's handicap, in the reranker's logits.
_LOOK_ALIKE = 8.0


def focus(found: Retrieved, chosen: Aim, reach: Reach, search: Callable[[Reach, int], Retrieved]) -> None:
    """`search` finds at least so many candidates within a reach."""
    share = max(_AIMED // len(chosen.targets), _LEAST_AIMED)
    reaches = (reach.narrowed(document.rows for document in documents) for documents in chosen.targets)
    insides = [search(narrow, _OVERSAMPLING * share) for narrow in reaches]
    nearest = max(inside.similarity for inside in insides)
    aimed: dict[int, Candidate] = {}
    for number, inside in enumerate(insides):
        for candidate in inside.candidates[:share]:
            candidate.target, candidate.called = number, chosen.called[candidate.passage.doc_id]
            # Each target's best passage scores 1, even in one that has nothing on the subject.
            candidate.score *= max(0, 1 - (nearest - inside.similarity) / LEAST_SPREAD / 2)
            aimed.setdefault(candidate.row, candidate)
    targeted = {document.card.doc_id for documents in chosen.targets for document in documents}
    others = [candidate for candidate in found.candidates if candidate.passage.doc_id not in targeted]
    for candidate in others:
        candidate.score *= _OUTSIDE
        if chosen.passed_over.intersection(reach.card(candidate).series):
            candidate.target, candidate.handicap = PASSED_OVER, _LOOK_ALIKE
    found.candidates, found.within = [*aimed.values(), *others], chosen.within
    found.similarity, found.query.follows_up = max(found.similarity, nearest), chosen.within.follows_up

"""Describes each passage that a prompt could hold by the signs that the answer needs it."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from triton_rag.rag.model import Candidate, Retrieved
from triton_rag.rag.retrieval.excerpts import is_under
from triton_rag.rag.retrieval.second_search import names

Signs = dict[str, float]

_NAME = re.compile(r"[A-Z][\w-]{3,}")
_LEADERS = 2
_ANCHORS = 10
_UNREAD = 25
# A passage passes this share of its pull on for each 1,000 characters, and loses it for each logit.
_PULL_BY_DISTANCE, _PULL_BY_LOGIT = 0.6, 0.75
_PULLS = ("in_block", "in_section", "before_in_section", "in_other_section", "without_headings")


def describe(found: Retrieved, ranked: Sequence[Candidate]) -> list[tuple[Candidate, Signs]]:
    """`ranked` are the candidates that compete with each other, best first. One at least was reranked."""
    first, by_row, linked = ranked[0], found.by_row(), {candidate.row for candidate in found.linked}
    read = sorted((c for c in ranked if c.standing is not None), key=lambda c: -(c.standing or 0))
    logits = [c.standing or 0 for c in read]
    best, count = logits[0], max(len(found.terms), 1)
    leaders = [first, *[c for c in read if c is not first][: _LEADERS - 1]]
    missing = {term for candidate in read for term in candidate.terms} - set(first.terms)
    of_question = {
        "best_logit": best / 8,
        "lead": min(best - logits[1:2][0], 8) / 8 if logits[1:] else 1,
        "similarity": found.similarity,
        "terms": math.log(count) / 2,
        "terms_missing": len(missing) / count,
        "wants_section": found.query.need == "section",
        "names_asked": min(len(_NAME.findall(found.query.text[1:])), 4) / 4,
        "chose_documents": first.target is not None,
    }
    pulls = _pulls([c for c in ranked[:_ANCHORS] if c.standing is not None], best, by_row)
    places, logit_ranks = ({c.row: n for n, c in enumerate(each)} for each in (ranked, read))
    titles, documents, held = set[str](), set[tuple[str, str]](), set[str]()
    shown = "\n".join([found.query.text, *(leader.passage.text for leader in leaders)])
    contenders = [
        c
        for n, c in enumerate(ranked)
        if c.standing is not None or c.row in pulls or n < _UNREAD or names(shown, c.passage.title)
    ]
    # A chain of facts goes by a name that the question lacks.
    asked = set(_NAME.findall(found.query.text))
    bridges = set(_NAME.findall(shown)) - asked
    described = []
    for candidate in (*contenders, *(by_row[row] for row in pulls if row not in places)):
        passage, is_read = candidate.passage, candidate.standing is not None
        is_new_title = passage.title not in titles
        gap = best - (logits[-1] if candidate.standing is None else candidate.standing)
        signs = {
            "is_read": is_read,
            "logit_gap": min(gap, 20) / 8,
            "near_best": math.exp(-gap / 2) * is_read,
            "logit_rank": 1 / (1 + logit_ranks.get(candidate.row, math.inf)),
            "score": candidate.score / (first.score or 1),
            "rank": 1 / (1 + places.get(candidate.row, math.inf)),
            "second_search": candidate.row in linked,
            "named_by_question": is_new_title and names(found.query.text, passage.title),
            "named_by_leader": is_new_title
            and any(c is not candidate and names(c.passage.text, passage.title) for c in leaders),
            "names_leader": passage.title != first.passage.title and names(passage.text, first.passage.title),
            "title_in_leader": is_new_title and _share(_NAME.findall(passage.title), bridges),
            "question_in_title": _share(_NAME.findall(passage.title), asked),
            "shares_names": is_new_title
            and min(len(bridges.intersection(_NAME.findall(passage.text))), 4) / 4,
            "new_document": candidate.document not in documents,
            "first_title": bool(passage.title) and passage.title == first.passage.title,
            "first_document": candidate.document == first.document,
            "length": math.log(len(passage.text) + 50) - 6,
            "terms_held": len(candidate.terms) / count,
            "missing_held": len(missing.intersection(candidate.terms)) / max(len(missing), 1),
            "new_terms": len(set(candidate.terms) - held) / count,
            "is_table": candidate.row_match is not None,
            "row_match": candidate.row_match or 0,
        }
        pulled = pulls.get(candidate.row, {})
        described.append((candidate, of_question | signs | {name: pulled.get(name, 0) for name in _PULLS}))
        titles.add(passage.title)
        documents.add(candidate.document)
        held.update(candidate.terms)
    return described


def _share(words: list[str], among: set[str]) -> float:
    return sum(word in among for word in words) / max(len(words), 1)


def _pulls(anchors: Sequence[Candidate], best: float, by_row: Mapping[int, Candidate]) -> dict[int, Signs]:
    """Returns, by row, how strongly the leading passages draw their neighbours in, by each kind of tie."""
    pulls: dict[int, Signs] = {}
    for place, anchor in enumerate(anchors):
        strength = _PULL_BY_LOGIT ** ((best - (anchor.standing or 0) + place) / 2)
        for near, tie, characters in _neighbours(anchor, by_row):
            pull, known = strength * _PULL_BY_DISTANCE ** (characters / 1000), pulls.setdefault(near.row, {})
            known[tie] = max(pull, known.get(tie, 0))
    return pulls


def _neighbours(anchor: Candidate, by_row: Mapping[int, Candidate]) -> Iterator[tuple[Candidate, str, int]]:
    heading = anchor.passage.heading
    for step in (1, -1):
        last, in_block, characters = anchor, True, 0
        while (near := by_row.get(last.row + step)) and near.document == anchor.document:
            in_block &= (near if step == 1 else last).passage.continues
            if in_block:
                tie = "in_block"
            elif heading and is_under(near.passage.heading, heading):
                tie = "in_section" if step == 1 else "before_in_section"
            else:
                tie = "in_other_section" if heading or near.passage.heading else "without_headings"
            yield near, tie, characters
            last, characters = near, characters + len(near.passage.text)

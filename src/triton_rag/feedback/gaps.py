"""Groups the questions that the documents did not cover, by what they ask."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from triton_rag.feedback.entry import Entry

# The cosine from which a question joins a group.
_SAME_SUBJECT = 0.55
_CLOSEST = 3


@dataclass(frozen=True)
class Gap:
    times_asked: int
    # Each wording, the most common first.
    questions: list[str]
    # The documents that came nearest most often, where an answer might be added.
    closest: list[str]
    request_ids: list[str]


def find_gaps(
    entries: Iterable[Entry], encode: Callable[[list[str]], Any], calibrate: Callable[[Any], Any]
) -> list[Gap]:
    """Returns the most asked first. `encode` gives vectors, and `calibrate` turns products into cosines."""
    by_wording: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.transcript and (
            entry.finish_reason == "no_answer" or entry.checks.get("verdict") == "doubtful"
        ):
            by_wording[" ".join(entry.transcript.question.split())].append(entry)
    if not (wordings := sorted(by_wording, key=lambda wording: -len(by_wording[wording]))):
        return []
    gaps = []
    for group in _groups(encode(wordings), calibrate):
        questions = [wordings[i] for i in group]
        asked = [entry for wording in questions for entry in by_wording[wording]]
        nearest = Counter(document.doc_id for entry in asked for document in entry.documents[:_CLOSEST])
        closest = [doc_id for doc_id, _ in nearest.most_common(_CLOSEST)]
        gaps.append(Gap(len(asked), questions, closest, [entry.request_id for entry in asked]))
    return sorted(gaps, key=lambda gap: -gap.times_asked)


def _groups(vectors: Any, calibrate: Callable[[Any], Any]) -> Iterator[Any]:
    """The first that is left takes all those near it. One product serves many, which is far quicker."""
    left = np.arange(len(vectors))
    while len(left):
        is_free = np.ones(len(left), bool)
        for first, joins in enumerate(calibrate(vectors[left[:128]] @ vectors[left].T) >= _SAME_SUBJECT):
            if is_free[first]:
                joins[first] = True
                yield left[joins & is_free]
                is_free &= ~joins
        left = left[is_free]

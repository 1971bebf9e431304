"""Compares texts with known answers, ignoring case, punctuation and English articles, as SQuAD does."""

from collections import Counter
from collections.abc import Sequence

from triton_rag.evaluation.model import Example, Outcome
from triton_rag.text.words import sentences, words
from triton_rag.types import Passage, searchable_text

_ARTICLES = {"a", "an", "the"}
# A longer answer cannot match by chance, and is often marked from or to the middle of a word.
_WHOLE_WORDS_UP_TO = 3


def contains_answer(text: str, answers: Sequence[str]) -> bool:
    """`5` is not found in `2015`."""
    found = words(text)
    for answer in answers:
        wanted = words(answer)
        # In "vitamin A" or "plan A", the letter is the answer.
        ignored = _ARTICLES if wanted[-1:] != ["a"] else set()
        needle, haystack = (" ".join(w for w in side if w not in ignored) for side in (wanted, found))
        edge = " " if len(wanted) <= _WHOLE_WORDS_UP_TO else ""
        if f"{edge}{needle}{edge}" in f" {haystack} " if needle else answer in text:
            return True
    return False


def exact_match(text: str, answers: Sequence[str]) -> bool:
    return any(_tokens(text) == _tokens(answer) for answer in answers)


def f1(text: str, answers: Sequence[str]) -> float:
    given = Counter(_tokens(text))
    golds = [Counter(_tokens(answer)) for answer in answers]
    return max(2 * (given & gold).total() / max(given.total() + gold.total(), 1) for gold in golds)


def holds_answer(passages: Sequence[Passage], example: Example) -> bool:
    """Goes by the answer's words where they are known, and otherwise by the document."""
    if example.answers:
        return any(contains_answer(passage.text, example.answers) for passage in passages)
    if example.evidence and not example.relevant:
        return is_complete(passages, example)
    return any(passage.doc_id in example.relevant for passage in passages)


def is_complete(passages: Sequence[Passage], example: Example) -> bool:
    """Whether the passages hold every sentence and line of the evidence or, without any, the answer."""
    if example.evidence:
        return not missing_evidence(passages, example)
    if example.answers:
        return contains_answer(_shown(passages), example.answers)
    return holds_answer(passages, example)


def missing_evidence(passages: Sequence[Passage], example: Example) -> list[str]:
    """Returns the sentences and lines of the evidence that no passage holds."""
    found = f" {' '.join(words(_shown(passages)))} "
    parts = (part for item in example.evidence for part in sentences(item))
    return [part for part in parts if words(part) and f" {' '.join(words(part))} " not in found]


def is_right(outcome: Outcome) -> bool:
    """Whether the prompt was complete, or an unanswerable question was refused or doubted."""
    if not outcome.example.answerable:
        return outcome.low_confidence
    return not outcome.refused and is_complete(outcome.context, outcome.example)


def _shown(passages: Sequence[Passage]) -> str:
    return "\n".join(searchable_text(p.title, p.heading, p.text) for p in passages)


def _tokens(text: str) -> list[str]:
    return [word for word in words(text) if word not in _ARTICLES]

"""Compares texts with known answers, ignoring case, punctuation and English articles, as SQuAD does."""

from collections import Counter
from collections.abc import Sequence

from triton_rag.evaluation.model import Example, Outcome
from triton_rag.text.words import words
from triton_rag.types import Passage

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
    """By the answer's words where they are known, and otherwise by the document."""
    if example.answers:
        return any(contains_answer(passage.text, example.answers) for passage in passages)
    return any(passage.doc_id in example.relevant for passage in passages)


def is_right(outcome: Outcome) -> bool:
    """As served: the answer reached the prompt, or an unanswerable question was refused."""
    if not outcome.example.answerable:
        return outcome.refused
    return not outcome.refused and holds_answer(outcome.context, outcome.example)


def _tokens(text: str) -> list[str]:
    return [word for word in words(text) if word not in _ARTICLES]

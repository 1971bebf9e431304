"""Decides whether one search was enough, and has the LLM write further ones."""

import re
from collections.abc import Sequence

from triton_rag.rag.checks.model import Signs
from triton_rag.rag.model import Question
from triton_rag.text.words import content_words

MAX_TOKENS = 64
INSTRUCTION = (
    "Do not answer yet. Write up to two short web searches for the facts that the sources still lack, one on "
    "each line. Use the names that the sources give. Write nothing else."
)

_A_ROUND = 2
_MAX_CHARS = 200
_LIST_MARK = re.compile(r"^\s*(?:[-*]|\d[.)])\s+|^\s*search\s*\d?:\s*", re.IGNORECASE)


def wants_search(question: Question, signs: Signs, round: int, thorough: bool) -> bool:
    return signs.coverage is not None and signs.coverage < 0.5


def instruction(done: Sequence[str]) -> str:
    return INSTRUCTION + (f" These were tried already: {'; '.join(done)}" if done else "")


def read_searches(reply: str, done: Sequence[str]) -> list[str]:
    """Leaves out any that repeats one of those done."""
    known, searches = [set(content_words(each)) for each in done], []
    for line in reply.splitlines():
        text = _LIST_MARK.sub("", line).replace('"', "").strip()[:_MAX_CHARS]
        if (subject := set(content_words(text))) and subject not in known:
            known.append(subject)
            searches.append(text)
    return searches[:_A_ROUND]

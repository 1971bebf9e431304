"""Turns a question and its history into the texts to search for."""

import re
from collections.abc import Sequence
from statistics import fmean

from triton_rag.rag.model import Message, Question
from triton_rag.settings.retrieval import RetrievalSettings

_TURN_CHARS = 160
_MAX_QUESTIONS_BACK = 4
_REFERS_BACK = re.compile(
    r"^\W*(and|but|so|then|also|(what|how) about)\b"
    r"|\b(he|him|his|she|her|it|its|they|them|their|this|these|those|else|same)\b|\b(that|there|one)\W*$",
    re.IGNORECASE,
)


def search_texts(question: Question, settings: RetrievalSettings) -> list[str]:
    """The question alone and, in a conversation, the question after the turns that it may refer to.

    Both are searched, since the words alone seldom tell a follow-up from a change of subject.
    """
    turns = _subject_turns(question.history) if settings.follow_ups else []
    if not turns:
        return [question.text]
    return [question.text, " ".join([*(turn[:_TURN_CHARS] for turn in turns), question.text])]


def combine_readings(question: Question, logits: Sequence[Sequence[float]]) -> list[float]:
    """One relevance for each passage, from its logits against each of the search texts."""
    means = [fmean(row) for row in logits]
    if not _refers_back(question.text):
        # Perhaps a change of subject: the history may lift a passage, but not sink it.
        return [max(row[0], mean) for row, mean in zip(logits, means, strict=True)]
    # The right passage suits both texts. Neither is a proper question, though, so both score low:
    # the better of the leader's two logits sets the level, lest good follow-ups be refused.
    lift = max(logits[means.index(max(means))]) - max(means)
    return [mean + lift for mean in means]


def _refers_back(text: str) -> bool:
    """Whether an English question has a pronoun or an opening that leans on an earlier turn."""
    return bool(_REFERS_BACK.search(text))


def _subject_turns(history: list[Message]) -> list[str]:
    """The last exchange, after the one that began its run of follow-ups."""
    exchanges: list[list[str]] = []
    for message in history:
        if content := message.content.strip():
            if message.role == "user" or not exchanges:
                exchanges.append([])
            exchanges[-1].append(content)
    recent = exchanges[-_MAX_QUESTIONS_BACK:]
    if not recent:
        return []
    opening = next(
        (turns for turns in reversed(recent) if not _refers_back(turns[0][:_TURN_CHARS])), recent[0]
    )
    return opening[:2] if opening is recent[-1] else [*opening[:2], *recent[-1][:2]]

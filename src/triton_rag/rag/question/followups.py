"""Finds the earlier turns that a question may refer to, and the words with which it names a subject."""

import re

from triton_rag.rag.model import Message, Question
from triton_rag.rag.question.needs import is_small_talk
from triton_rag.text.words import content_words, words

_TURN_CHARS = 160
_MAX_QUESTIONS_BACK = 4
_POINTERS = frozenset(
    words("it its they them their this that these those he she him his her one ones there else")
)
# These ask for more of the same.
_ASKS_FOR_MORE = frozenset(
    words(
        "detail details detailed elaborate explain expand continue example examples info information bit "
        "little further mean meant sure simpler shorter longer summarize summarise step steps next "
        "source exactly happens happened provide describe depth clarify long often soon today currently"
    )
)
# Asks for the last answer in another form, whatever words follow.
_REWORKING = re.compile(
    r"\W*((please|now|can you|could you) )*"
    r"(translate|rewrite|rephrase|reword|repeat|simplify|shorten|format|put|turn|make|say|write) "
    r"(that|this|it|(the|your) (answer|above))\b(?= (in|into|to|as|again|more|less)\b| ?\w*\W*$)",
    re.IGNORECASE,
)


def own_words(text: str) -> list[str]:
    """Returns the words with which a question names a subject of its own."""
    return [] if _REWORKING.match(text) else [w for w in content_words(text) if w not in _ASKS_FOR_MORE]


def points_back(text: str) -> bool:
    """Whether the question has a word that may stand for something that was said before."""
    said = words(text)
    return not _POINTERS.isdisjoint(said) or said[:1] == ["and"] or said[1:2] == ["about"]


def reworks_last_answer(question: Question) -> bool:
    return bool(question.history and _REWORKING.match(question.text))


def earlier_turns(history: list[Message]) -> str:
    """Returns the last exchange, after the last one whose question named a subject."""
    exchanges: list[list[str]] = []
    for message in history:
        if content := message.content.strip():
            if message.role == "user" or not exchanges:
                exchanges.append([])
            exchanges[-1].append(content[:_TURN_CHARS])
    recent = [turns for turns in exchanges if not is_small_talk(turns[0])][-_MAX_QUESTIONS_BACK:]
    if not recent:
        return ""
    opening = next((turns for turns in reversed(recent) if len(own_words(turns[0])) > 1), recent[0])
    return " ".join(opening[:2] if opening is recent[-1] else [*opening[:2], *recent[-1][:2]])

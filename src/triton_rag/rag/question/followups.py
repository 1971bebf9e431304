"""Tells a follow-up from a change of subject, and finds the turns that it refers to."""

import re

from triton_rag.rag.model import Message
from triton_rag.rag.question.needs import is_small_talk
from triton_rag.text.words import content_words, words

_TURN_CHARS = 160
_MAX_QUESTIONS_BACK = 4
_PRONOUN = re.compile(
    r"\b(he|him|she|(?-i:[Ii]t)|they|them|these|those|else|the (same|former|latter|other))\b"
    r"|\bthis\b(?! (year|month|week|quarter|morning|company)\b)|\b(that|there|ones?)\W*$"
    r"|\b(is|was|does|did|do|can|will|would|of|for|about|with|put|make|say) that\b",
    re.IGNORECASE,
)
_POSSESSIVE = re.compile(r"\b(his|her|its|their)\b", re.IGNORECASE)
# In "is it okay to…" and "how much does it cost to…", the word stands for nothing that was said before.
_EMPTY_IT = re.compile(
    r"\b(is|was|would|will|isn't) it (be )?(not )?\w+( for \w+)? (to|that|if)\b"
    r"|\bit('s| is) (not )?\w+ (to|that|if)\b"
    r"|\bit (costs?|takes?|means?|make sense|matter)( \w+)? (to|if|when|for)\b|\bwhat time is it\b",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[,.;:?!]\s|\s(?:and|but|if|when)\s", re.IGNORECASE)
_OPENER = re.compile(r"^\W*((ok|okay|and|but|so|then|also|or|yes|no)\b\W*)+", re.IGNORECASE)
_ELLIPSIS = re.compile(
    r"\b(what|how) about\b|^\W*(what if|i (mean|meant))\b|\b(too|instead|as well)\W*$", re.IGNORECASE
)
_FRAGMENT = re.compile(r"(for|in|on|at|with|without|during)( [\w'-]+){1,3}\W{0,3}$", re.IGNORECASE)
_WHOLE_QUESTION = re.compile(
    r"(what|which|who|when|where|why|how|is|are|can|could|do|does|did|will|should)\b", re.IGNORECASE
)
# These ask for more of the same, and name no subject.
_ASKS_FOR_MORE = frozenset(
    words(
        "detail details detailed elaborate explain expand continue example examples info information bit "
        "little further mean meant sure simpler shorter longer summarize summarise summary step steps next "
        "source exactly happens happened provide describe depth clarify rephrase reword repeat simplify "
        "put make table list bullet bullets points translate long often soon"
    )
)


def own_words(text: str) -> list[str]:
    """Returns the words with which a question names a subject of its own."""
    return [word for word in content_words(text) if word not in _ASKS_FOR_MORE]


def refers_back(text: str) -> bool:
    """Whether an English question needs an earlier turn to make sense."""
    if not own_words(text) or _ELLIPSIS.search(text) or _FRAGMENT.match(text):
        return True
    if (opener := _OPENER.match(text)) and not _WHOLE_QUESTION.match(text, opener.end()):
        return True
    for clause in _CLAUSE_END.split(_EMPTY_IT.sub(" ", _OPENER.sub("", text))):
        # In "Can employees bring their dogs?", the owner is in the question.
        owned = _POSSESSIVE.search(clause)
        if _PRONOUN.search(clause) or (owned and len(own_words(clause[: owned.start()])) < 2):
            return True
        # A pronoun in a later clause most likely stands for something in this one.
        if len(own_words(clause)) > 1:
            break
    return False


def earlier_turns(history: list[Message]) -> str:
    """Returns the last exchange, after the one that began its run of follow-ups."""
    exchanges: list[list[str]] = []
    for message in history:
        if content := message.content.strip():
            if message.role == "user" or not exchanges:
                exchanges.append([])
            exchanges[-1].append(content[:_TURN_CHARS])
    recent = [turns for turns in exchanges if not is_small_talk(turns[0])][-_MAX_QUESTIONS_BACK:]
    if not recent:
        return ""
    opening = next((turns for turns in reversed(recent) if not refers_back(turns[0])), recent[0])
    return " ".join(opening[:2] if opening is recent[-1] else [*opening[:2], *recent[-1][:2]])

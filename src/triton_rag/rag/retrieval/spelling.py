"""Corrects a question's typos to words from the documents within the caller's reach."""

import re
from collections import Counter
from collections.abc import Callable

from rapidfuzz.distance import OSA

from triton_rag.rag.retrieval.reach import Reach
from triton_rag.text.words import FUNCTION_WORDS

# Not a part of a code, a path or an option, and not in capitals.
_PLAIN_WORD = re.compile(r"(?<![\w./-])[^\W\d_][a-zà-ÿ]{3,29}(?![\w/]|[.-]\w)")
_WORD = re.compile(r"[^\W\d_]{3,32}")
_TWO_EDITS_FROM = 8
_SHORT_UP_TO = 5
_PASSAGES_READ = 6
_MAX_CORRECTIONS = 8


def corrections(text: str, found: str, reach: Reach, is_common_word: Callable[[str], bool]) -> dict[str, str]:
    """Maps each misspelt word to its correction. `found` is the text of the question's best passages."""
    suspects = [
        word
        for word in dict.fromkeys(_PLAIN_WORD.findall(text))
        if word.lower() not in FUNCTION_WORDS
        and word.lower() not in found
        and not is_common_word(word.lower())
    ]
    unknown = [word for word in suspects[:_MAX_CORRECTIONS] if not reach.by_keywords(word, 1)]
    return {word: better for word in unknown if (better := _correction(word.lower(), found, reach))}


def _correction(word: str, found: str, reach: Reach) -> str | None:
    for edits in range(1, 3 if len(word) >= _TWO_EDITS_FROM else 2):
        # A word from the passages that the rest of the question found is the likeliest.
        if better := _commonest_within(word, edits, " ".join([found, *sorted(FUNCTION_WORDS)])):
            return better
        similar = reach.read(reach.by_similar_words(word, edits, _PASSAGES_READ))
        if better := _commonest_within(word, edits, " ".join(each.searchable for each in similar).lower()):
            return better
    return None


def _commonest_within(word: str, edits: int, text: str) -> str | None:
    counts = Counter(other for other in _WORD.findall(text) if _is_slip(word, other, edits))
    return max(counts, key=counts.__getitem__, default=None)


def _is_slip(typed: str, meant: str, edits: int) -> bool:
    # People seldom get the first letter wrong, except by swapping it with the second.
    if (meant[0] != typed[0] and meant[1::-1] != typed[:2]) or OSA.distance(
        typed, meant, score_cutoff=edits
    ) > edits:
        return False
    # A short word with a letter that the other lacks is more often a word of its own: pager, wifi, facet.
    return (
        len(typed) > _SHORT_UP_TO
        or Counter(typed) <= Counter(meant)
        or re.sub(r"(.)\1", r"\1", typed) == meant
    )

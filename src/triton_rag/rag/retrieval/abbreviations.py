"""Pairs a question's abbreviations with their long forms."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from triton_rag.rag.model import Candidate
from triton_rag.rag.retrieval.reach import Reach
from triton_rag.text.words import FUNCTION_WORDS

_SHORT_WORD = re.compile(r"(?<![\w./-])([A-Za-z]{2,6}?)s?(?![\w/]|[.-]\w)")
# A long form may skip these, as "Department of Defense" may be DD or DOD.
_SMALL_WORDS = r"(?:(?:of|and|the|for|to|in|on|&)[ -]){0,2}"
_PARTICLES = {"off", "out", "up", "on", "in"}
_PASSAGES_READ = 12
_LONG_FORM_CHARS = 80
_LEADERS = 3
_MAX_LOOKUPS = 4


def from_glossary(text: str, glossary: Mapping[str, str]) -> dict[str, str]:
    """Maps each of the glossary's terms in the text to its meaning, and each meaning to its term."""
    pairs = [*glossary.items(), *((meaning, term) for term, meaning in glossary.items())]
    return {found[0]: other for one, other in pairs if (found := _find(one, text)) and not _find(other, text)}


def from_documents(
    text: str, candidates: Sequence[Candidate], reach: Reach, is_common_word: Callable[[str], bool]
) -> dict[str, str]:
    """Does the same with the abbreviations that the documents within reach use."""
    leaders = [candidate.searchable for candidate in candidates[:_LEADERS]]
    found, meanings = "\n".join(candidate.searchable for candidate in candidates), {}

    def is_shared(words: str) -> bool:
        """The question and its best passages use the same words, so there is nothing to bridge."""
        return sum(bool(_find(words, leader)) for leader in leaders) > len(leaders) / 2

    shorts = [
        m
        for m in _SHORT_WORD.finditer(text)
        if _is_abbreviation(m[1], is_common_word) and not is_shared(m[1])
    ]
    for match in shorts[:_MAX_LOOKUPS]:
        using = reach.read(reach.by_keywords(match[1], _PASSAGES_READ))
        long_form = _definition(match[1], "\n".join(candidate.searchable for candidate in using))
        if not long_form and match[1].isupper() and len(match[1]) > 2:
            long_form = _spelled_out(match[1], found)
        if long_form and not _find(long_form, text):
            meanings[match[0]] = long_form
    return meanings


def _find(words: str, text: str) -> re.Match[str] | None:
    """A short term in capitals matches only in capitals, so that IT is not found in every `it`."""
    flags = 0 if words.lower() in FUNCTION_WORDS else re.IGNORECASE
    return re.search(rf"(?<!\w){re.escape(words)}s?(?!\w)", text, flags)


def _is_abbreviation(word: str, is_common_word: Callable[[str], bool]) -> bool:
    if word.islower():
        return 2 < len(word) < 5 and word not in FUNCTION_WORDS and not is_common_word(word)
    return sum(map(str.isupper, word)) > 1


def _long_form(short: str, skipped: str = _SMALL_WORDS) -> str:
    return r"\b" + f"[ -]{skipped}".join(rf"{letter}[a-z]{{1,24}}" for letter in short.lower()) + r"\b"


def _definition(short: str, text: str) -> str | None:
    """Finds `paid time off (PTO)`, `PTO (paid time off)`, `PTO: paid time off` and the like."""
    long, abbreviation = _long_form(short), rf"\b{short}s?\b"
    patterns = [
        rf"({long})\W{{0,4}}(?:[(,=:|–—-]|\bor)\W{{0,3}}{abbreviation}",
        rf"{abbreviation}\W{{1,6}}(?:(?:is|means|stands for|or) (?:an? |the )?)?({long})",
    ]
    if found := next(filter(None, (re.search(pattern, text, re.IGNORECASE) for pattern in patterns)), None):
        return found[1]
    # Before brackets, the letters may also come from inside words, as in `background check (BGC)`.
    for match in re.finditer(rf" \({abbreviation}\)", text):
        before = text[max(0, match.start() - _LONG_FORM_CHARS) : match.start()].split(" ")[-len(short) :]
        for phrase in (" ".join(before[-count:]) for count in range(1, len(before) + 1)):
            letters = iter(phrase.lower())
            if phrase[:1].lower() == short[0].lower() and all(letter in letters for letter in short.lower()):
                return phrase
    return None


def _spelled_out(short: str, text: str) -> str | None:
    """No document defines it, but passages on the subject may keep using a term with these initials."""
    phrases = (phrase.lower() for phrase in re.findall(_long_form(short, ""), text, re.IGNORECASE))
    terms = Counter(p for p in phrases if FUNCTION_WORDS.intersection(re.split("[ -]", p)) <= _PARTICLES)
    return next((term for term, count in terms.most_common(1) if count > 1), None)

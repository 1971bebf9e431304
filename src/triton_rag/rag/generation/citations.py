"""Ties an answer's sentences to the numbered sources in its prompt."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from triton_rag.text.words import UNSPACED, words
from triton_rag.types import Passage

_NUMBERS = r"(?:sources? ?)?\d{1,4}(?: ?[-–] ?\d{1,4})?"
_MARKER = rf"[\[【]\^? ?{_NUMBERS}(?: ?(?:[,;，、]|, and|and) ?{_NUMBERS})* ?[\]】]"
# `items[1]` in code is not a marker.
_CODE_OR_MARKER = re.compile(rf"```.*?```|`[^`\n]*`|(?P<marker>{_MARKER})", re.IGNORECASE | re.DOTALL)
_NAME_CHARS = 80
_WORD_BEFORE = re.compile(r"\w+ ?$")
_AFTER_NAME = re.compile(r"[A-Za-z_]\w*(\[\d+\])*$", re.ASCII)
_AFTER_VALUE_WORD = re.compile(r"(\b(is|be|range|interval|list|array|returns|shape)|=) $")
_RANGE = re.compile(r"(\d+)(?: ?[-–] ?(\d+))?")
# Markers after the full stop belong to the sentence before them.
_SENTENCE_END = re.compile(
    rf"(?<![.!?])[.!?]++[\"'”’)*]*(?: ?{_MARKER})*\.?(?=\s|$)|[。！？]+[”」]?(?: ?{_MARKER})*|\n",
    re.IGNORECASE,
)
_ABBREVIATION = re.compile(r"(?:\b(?:[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Jr|vs|No|Fig|approx)|^\s*\d{1,2})\.$")
_FILLER = frozenset(
    words(
        "a an the and or but of in on at to for from by with as is are was were be been has have had do does "
        "did it its this that these those he she they his her their i you we s which who there yes no not "
        "can could according answer source sources document documents passage context based provided"
    )
)
# Longer words are compared by their start, which stands in for stemming in any language.
_STEM_LETTERS = 5
# The share of a sentence's words that a passage must hold to be cited for it.
_LEAST_COVERAGE = 0.5
# What a passage must gain in match to be cited in place of a better ranked one.
_LEAD = 0.1


def find_citations(answer: str, passages: Sequence[Passage]) -> list[dict[str, Any]]:
    """Returns, for each sourced sentence: `start`, `end`, `sources` (from 1), `method` and `markers`."""
    markers = [m for m in _CODE_OR_MARKER.finditer(answer) if m["marker"] and _is_marker(m, passages)]
    texts: list[str] = []
    citations = []
    for start, end in _sentences(answer):
        own = [marker for marker in markers if start <= marker.start() < end]
        sources, method = sorted({n for marker in own for n in _numbers(marker[0], len(passages))}), "marker"
        if not sources:
            texts = texts or [f" {' '.join(words(f'{p.title} {p.heading} {p.text}'))} " for p in passages]
            sources, method = _best_match(without_markers(answer[start:end]), texts), "overlap"
        if sources:
            citations.append(
                {
                    "start": start,
                    "end": end,
                    "sources": sources,
                    "method": method,
                    "markers": [list(m.span()) for m in own],
                }
            )
    return citations


def without_markers(answer: str) -> str:
    return _CODE_OR_MARKER.sub(lambda match: " " if match["marker"] else match[0], answer)


def _is_marker(match: re.Match[str], passages: Sequence[Passage]) -> bool:
    """Tells a citation from the brackets of `delays[1]`, `the range [10, 20]` and `[2](link)`."""
    before, after = (
        match.string[max(0, match.start() - _NAME_CHARS) : match.start()],
        match.string[match.end() :],
    )
    if after.startswith("(") or _AFTER_NAME.search(before) or _AFTER_VALUE_WORD.search(before):
        return False
    # A list with a number that names no source is a list of something else.
    if not all(1 <= int(first) <= len(passages) for first, _ in _RANGE.findall(match[0])):
        return False
    # The model may have copied it, with the word before it, from a source.
    word = _WORD_BEFORE.search(before)
    return not (word and any(word[0] + match[0] in passage.text for passage in passages))


def _sentences(answer: str) -> Iterator[tuple[int, int]]:
    start = 0
    for end in [*(match.end() for match in _SENTENCE_END.finditer(answer)), len(answer)]:
        text = answer[start:end]
        if end < len(answer) and _ABBREVIATION.search(text[-12:]):
            continue
        if text.strip():
            yield end - len(text.lstrip()), start + len(text.rstrip())
        start = end


def _numbers(marker: str, count: int) -> Iterator[int]:
    """The sources that a marker names and that exist."""
    for first, last in _RANGE.findall(marker):
        yield from range(max(int(first), 1), min(int(last or first), count) + 1)


def _best_match(sentence: str, texts: Sequence[str]) -> list[int]:
    """The passage with most of the sentence's words, and of its word pairs."""
    sequence = words(sentence)
    terms = {_as_needle(word) for word in sequence if word not in _FILLER}
    if not terms:
        return []
    pairs = {f" {first} {second} " for first, second in pairwise(sequence)}
    # Any long Chinese passage holds many common characters, so there the pairs are the words.
    if pairs and UNSPACED.search(sentence):
        terms = pairs
    best, to_beat = [], 0.0
    for number, text in enumerate(texts, 1):
        coverage = sum(term in text for term in terms) / len(terms)
        match = coverage + sum(pair in text for pair in pairs) / max(len(pairs), 1)
        if coverage >= _LEAST_COVERAGE and match > to_beat:
            best, to_beat = [number], match + _LEAD
    return best


def _as_needle(word: str) -> str:
    return f" {word[:_STEM_LETTERS]}" if len(word) >= _STEM_LETTERS and word.isalpha() else f" {word} "

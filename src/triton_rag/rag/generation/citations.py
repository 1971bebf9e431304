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
    """For each sourced sentence: `start`, `end`, `sources` (from 1) and `method` (marker or overlap)."""
    markers = [match for match in _CODE_OR_MARKER.finditer(answer) if match["marker"]]
    texts: list[str] = []
    citations = []
    for start, end in _sentences(answer):
        named = {n for m in markers if start <= m.start() < end for n in _numbers(m[0], len(passages))}
        sources, method = sorted(named), "marker"
        if not sources:
            texts = texts or [f" {' '.join(words(f'{p.title} {p.heading} {p.text}'))} " for p in passages]
            sources, method = _best_match(without_markers(answer[start:end]), texts), "overlap"
        if sources:
            citations.append({"start": start, "end": end, "sources": sources, "method": method})
    return citations


def without_markers(answer: str) -> str:
    return _CODE_OR_MARKER.sub(lambda match: " " if match["marker"] else match[0], answer)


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

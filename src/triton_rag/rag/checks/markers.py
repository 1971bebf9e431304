"""Finds an LLM's own citation markers, such as `[1]`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from triton_rag.types import Passage

_NUMBERS = r"(?:sources? ?)?\d{1,4}(?: ?[-–] ?\d{1,4})?"
MARKER = rf"[\[【]\^? ?{_NUMBERS}(?: ?(?:[,;，、]|, and|and) ?{_NUMBERS})* ?[\]】]"
# `items[1]` in code is not a marker.
_CODE_OR_MARKER = re.compile(rf"```.*?```|`[^`\n]*`|(?P<marker>{MARKER})", re.IGNORECASE | re.DOTALL)
_NAME_CHARS = 80
_WORD_BEFORE = re.compile(r"\w+ ?$")
_AFTER_NAME = re.compile(r"[A-Za-z_]\w*(\[\d+\])*$", re.ASCII)
_AFTER_VALUE_WORD = re.compile(r"(\b(is|be|range|interval|list|array|returns|shape)|=) $")
_RANGE = re.compile(r"(\d+)(?: ?[-–] ?(\d+))?")


class Marker(NamedTuple):
    start: int
    end: int
    # The sources that it names and that exist, from 1.
    sources: list[int]


def find_markers(answer: str, passages: Sequence[Passage]) -> list[Marker]:
    found = (m for m in _CODE_OR_MARKER.finditer(answer) if m["marker"] and _is_marker(m, passages))
    return [Marker(*match.span(), _numbers(match[0], len(passages))) for match in found]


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


def _numbers(marker: str, count: int) -> list[int]:
    ranges = (range(int(first), min(int(last or first), count) + 1) for first, last in _RANGE.findall(marker))
    return [n for each in ranges for n in each]

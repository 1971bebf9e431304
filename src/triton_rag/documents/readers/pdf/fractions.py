"""Finds the fractions that stand in a line of text as one number above another."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from triton_rag.documents.readers.pdf.geometry import PlacedWord, Rule

_MAX_DIGITS = 4


def join_fractions(words: list[PlacedWord], rules: Sequence[Rule]) -> list[PlacedWord]:
    """Makes each one word, such as `1/4`, that keeps apart from a whole number before it."""
    if not rules:
        return words
    joined: list[PlacedWord] = []
    for number, lower in enumerate(words):
        if joined and _is_fraction(upper := joined[-1], lower, rules):
            # A sum below its rule has no text beside it at half height.
            neighbours = [*joined[-2:-1], *words[number + 1 : number + 2]]
            if beside := next(
                (w for w in neighbours if upper.baseline < w.baseline < lower.baseline - 1), None
            ):
                joined[-1] = replace(
                    upper,
                    text=f"{upper.text}/{lower.text}",
                    left=min(upper.left, lower.left),
                    right=max(upper.right, lower.right),
                    baseline=beside.baseline,
                    size=beside.size,
                    spaced=True,
                )
                for after in words[number + 1 : number + 2]:  # `1/2x` would put x below the bar.
                    after.spaced = after.text[0].isalnum() or after.spaced
                continue
        joined.append(lower)
    return joined


def _is_fraction(upper: PlacedWord, lower: PlacedWord, rules: Sequence[Rule]) -> bool:
    """Whether two numbers are centred above each other, with a rule just as wide between them."""
    if not (upper.text.isdecimal() and lower.text.isdecimal()):
        return False
    size, left, right = upper.size, min(upper.left, lower.left), max(upper.right, lower.right)
    is_centred = abs(upper.centre[0] - lower.centre[0]) < 0.2 * size
    is_short = max(len(upper.text), len(lower.text)) <= _MAX_DIGITS
    if not (is_centred and is_short and 0 < lower.baseline - upper.baseline < 2 * size):
        return False
    between = rules[bisect_left(rules, (upper.baseline,)) : bisect_left(rules, (lower.baseline,))]
    return any(max(abs(rule.start - left), abs(rule.end - right)) < 0.5 * size for rule in between)

"""Writes inline formatting as plain text that means the same, in one way for every format."""

import re

_ORDINAL_ENDINGS = {"st", "nd", "rd", "th", "er", "re", "ère", "ème", "º", "ª"}
_SIGNS = re.compile(r"[*†‡§¶®™©℠°′″]+|\[.*\]|\(.*\)|TM|SM")
_LOWERED_DIGITS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_SIMPLE = re.compile(r"[-+−]?\w+|[-+−]")


def superscript(text: str) -> str:
    """`10^4`, `$450^2` or `x^(n + 1)`. Marks that cannot be misread, as in `1st` and `fee*`, stay bare."""
    mark = text.strip()
    if mark in _ORDINAL_ENDINGS or _SIGNS.fullmatch(mark):
        return text
    return _shifted("^", text)


def subscript(text: str) -> str:
    """`H₂O`, `x_i` or `x_(i + 1)`."""
    if re.fullmatch(r"[0-9]+\s*", text):
        return text.translate(_LOWERED_DIGITS)
    return _shifted("_", text)


def _shifted(sign: str, text: str) -> str:
    if not (mark := text.strip()):
        return text
    return sign + (mark if _SIMPLE.fullmatch(mark) else f"({mark})") + text[len(text.rstrip()) :]

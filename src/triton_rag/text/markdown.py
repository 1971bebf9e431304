"""Puts users' text into Markdown so that it stays text."""

import re

# An underscore within a word means nothing in Markdown.
_SIGN = re.compile(r"[\\`*\[\]|<~]|(?<![^\W_])_|_(?![^\W_])")


def as_text(text: str) -> str:
    return _SIGN.sub(r"\\\g<0>", " ".join(text.split()))


def as_code(text: str) -> str:
    return as_text(text) if "`" in text else f"`{' '.join(text.split())}`"

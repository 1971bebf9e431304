"""Tells when a text is in a language that a model cannot read."""

import re
from collections.abc import Collection

import pycld2

# CLD2 rejects control characters and non-characters.
_NOT_PRINTABLE = re.compile("[^ -~\xa0-\ud7ff\ue000-\ufdcf\ufdf0-\ufffd]")
# CLD2 keeps some codes that ISO 639-1 has replaced, and takes a few short English questions for Scots.
_ISO_CODES = {"sco": "en", "iw": "he", "jw": "jv"}
_LEAST_WORDS = 5


def foreign_language(text: str, known: Collection[str]) -> str | None:
    """The text's language code, if it is clearly not one of `known`. Codes and bare numbers have none."""
    # CLD2 takes a few English words for anything: "sabbatical" is Afar to it.
    if text.isascii() and len(text.split()) < _LEAST_WORDS:
        return None
    reliable, _, guesses = pycld2.detect(_NOT_PRINTABLE.sub(" ", text), isPlainText=True)
    codes = [code.partition("-")[0] for _, code, _, _ in guesses]
    codes = [_ISO_CODES.get(code, code) for code in codes]
    return codes[0] if reliable and codes[0] not in (*known, "un", "xx") else None

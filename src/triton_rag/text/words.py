"""Splits text into comparable words, in any script."""

import re
import string
import unicodedata

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: scripts in which spaces do not set words apart.
UNSPACED = re.compile(
    "[\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U0003134f]+"
)
_ASCII_PUNCTUATION = str.maketrans(string.punctuation, " " * len(string.punctuation))
_NOT_ASCII_WORD = re.compile(r"[^\w\x00-\x7f]")


def words(text: str) -> list[str]:
    """In lower case, without punctuation. In an unspaced script each character is a word."""
    if not text.isascii():
        text = _NOT_ASCII_WORD.sub(_keep_marks, unicodedata.normalize("NFKC", text))
        text = UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", text)
    return text.casefold().translate(_ASCII_PUNCTUATION).split()


def _keep_marks(match: re.Match[str]) -> str:
    """Vowel signs are part of a word, though not letters to `re`."""
    return match[0] if unicodedata.category(match[0]).startswith("M") else " "

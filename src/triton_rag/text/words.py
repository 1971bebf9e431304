"""Splits text into sentences and comparable words, in any script."""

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
_ACCENT = re.compile("[\u0300-\u036f]")
_PLURAL_ENDING = re.compile(r"(?<=[a-z]{3})(?:es|e|(?<!s)s)$")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
# English words that say nothing about a question's subject.
FUNCTION_WORDS = frozenset(
    """a about after again all also am an and another any anyone anything are as at be because been before
    being between both but by can cannot could d did didn do does doesn doing don done each else ever for
    from get gets give go going got had has have having he her here hers him his how i if in into is isn it
    its just know let like ll m many may me might more most much must my need no nor not now of off oh ok
    okay on one ones only or other our ours out over own please re really s same say says shall she should
    show so some someone something still such t tell than that thats the their them then there these they
    thing things this those to too under until up us ve very want was we well were what whats when where
    whether which while who whom whose why will with within without won would yes you your""".split()  # noqa: SIM905
)


def sentences(text: str) -> list[str]:
    """Splits at line ends too. An abbreviation such as `Dr.` also ends a sentence here."""
    return [part for part in _SENTENCE_BREAK.split(text) if part.strip()]


def spelt_apart(names: str) -> str:
    """Returns the text, and then again with the words of `UnitPrice` apart."""
    return f"{names} {re.sub('(?<=[a-z])(?=[A-Z])', ' ', names)}"


def content_words(text: str) -> list[str]:
    """Returns the words that name a subject, each once and in order."""
    return [word for word in dict.fromkeys(words(text)) if word not in FUNCTION_WORDS]


def words(text: str) -> list[str]:
    """In lower case, without punctuation. In an unspaced script each character is a word."""
    if not text.isascii():
        text = _NOT_ASCII_WORD.sub(_keep_marks, unicodedata.normalize("NFKC", text))
        text = UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", text)
    return text.casefold().translate(_ASCII_PUNCTUATION).split()


def singulars(text: str) -> list[str]:
    """The words without accents, each in a form that its English plural has too."""
    found = words(text)
    if not text.isascii():
        found = [_ACCENT.sub("", unicodedata.normalize("NFD", word)) for word in found]
    return [f"{word[:-1]}i" if word.endswith("y") else _PLURAL_ENDING.sub("", word) for word in found]


def word_starts(text: str) -> list[str]:
    """What a word has in common with its other forms. A code stays whole."""
    return [word[:5] if word.isalpha() else word for word in singulars(text)]


def _keep_marks(match: re.Match[str]) -> str:
    """Vowel signs are part of a word, though not letters to `re`."""
    return match[0] if unicodedata.category(match[0]).startswith("M") else " "

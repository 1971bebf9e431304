"""Decides what counts as a mention of a word or phrase."""

import re
import unicodedata

from triton_rag.text.words import FUNCTION_WORDS, UNSPACED, words

# What would make a word longer: a letter or digit of a script that has spaces, or an Indic vowel sign.
_LETTER = rf"(?:(?!{UNSPACED.pattern[:-1]})[^\W_]|[\u0900-\u0963\u0981-\u0dff])"
# 500 is not in 1,500 or 500.25, and C is not in C++.
_START = rf"(?<!{_LETTER}.)(?<!\d[.,]\d)"
_END = rf"(?!{_LETTER}|(?<=\d)[.,]\d|(?<=\b[a-z])(?:\+\+|#))"
_GAP = r"[\s\-\u2010-\u2013_*`]"
_ACCENTS = re.compile(r"[\u0300-\u036f](?<=[a-z].)[\u0300-\u036f]*")
_CODE = re.compile(r"([a-z]{2,}) ?(\d{2,})")
_NO_PLURALS = ("news", "https")


class Phrase:
    """Matches whole words, in any case and with any accents. The last may be a plural or a possessive."""

    def __init__(self, phrase: str) -> None:
        phrase = phrase.strip().strip("\"'“”‘’«»").rstrip(".,;:?!。？")
        text = re.sub(f"{_GAP}+", " ", _folded(phrase)).strip().removesuffix("'s")
        self.forms = _forms(text, is_name=not phrase.islower()) if words(text) else []
        # A pattern that starts with a plain character is many times faster.
        start = re.escape(text[:1]) + ("" if UNSPACED.match(text) else _START)
        rests = "|".join(_pattern(form).removeprefix(re.escape(text[:1])) for form in self.forms)
        end = "" if UNSPACED.match(text[-1:]) or text.endswith(("+", "#")) else _END
        self._pattern = re.compile(f"{start}(?:{rests}){end}")

    def count(self, text: str, following: str = "") -> int:
        """Counts the mentions that start in `text`. They may run on into what follows it."""
        text = _folded(text)
        return sum(found.start() < len(text) for found in self._pattern.finditer(text + _folded(following)))


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKD", text).casefold().replace("’", "'")
    return unicodedata.normalize("NFC", _ACCENTS.sub("", text))


def _forms(text: str, is_name: bool) -> list[str]:
    if code := _CODE.fullmatch(text):
        return [" ".join(code.groups()), "".join(code.groups())]
    last = text.rpartition(" ")[2]
    if not re.search("[a-z]{2}$", last) or last in FUNCTION_WORDS or last in _NO_PLURALS:
        return [text]
    forms = [text, re.sub("(?<=[^aeiou])y$", "ies", text), re.sub("(?<=[sxzho])$", "es", text)]
    if not last.endswith("s"):
        forms.append(f"{text}s")
    elif not is_name and len(last) > 3 and not last.endswith("ss"):
        # Teams and Windows have no singular.
        forms += [text[:-1], re.sub("ies$", "y", text), re.sub("(ss|x|ch|sh)es$", r"\1", text)]
    # Unicode's normal form spells out ™.
    forms += [f"{text}tm"] * (len(last) > 3)
    return [form for form in dict.fromkeys(forms) if form.rpartition(" ")[2] not in _NO_PLURALS]


def _pattern(form: str) -> str:
    """A line may break anywhere in a script that has no spaces."""
    parts = re.split(f"({UNSPACED.pattern[:-1]})", form)
    spaced = (f"{_GAP}+".join(map(re.escape, part.split())) for part in parts if part.strip())
    return r"\s*".join(spaced)

"""Puts Arabic and Hebrew in reading order, from where the letters stand.

Files draw them in either direction, and PDFium's attempt to undo that scrambles many.
"""

import re
import unicodedata
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import median

from triton_rag.documents.readers.pdf.geometry import PlacedWord

RIGHT_TO_LEFT = re.compile("[\u05d0-\u05f2\u0620-\u064a\u066e-\u06d5\u06fa-\u07bf\ufb1d-\ufdff\ufe70-\ufefc]")

_PRESENTATION_FORM = re.compile("[\ufb1d-\ufdff\ufe70-\ufefc]")
# In units of the font size.
_LEAST_SPACE = 0.18
_ALEF_LAM = re.compile("([اأإآ])ل")
# These match the kinds that `_kind` gives, from left to right.
_LEFT_TO_RIGHT_RUN = re.compile(r"D*L(?:[LDS$%N ]*[LD])?|\$?D+(?:SD+)*[$%]?")
_RIGHT_TO_LEFT_RUN = re.compile(r"R(?:[RDS$%N ]*R)?")
_BRACKETED = re.compile(r"(?<!\S)[(\[)\]](?=\w)|(?<=\w)[(\[)\]](?=[.,،:؛]?(?!\S))")


def is_right_to_left(text: str) -> bool:
    return 2 * len(RIGHT_TO_LEFT.findall(text)) > sum(map(str.isalpha, text))


def reading_order(letters: Sequence[PlacedWord]) -> str:
    """The text of one line's letters."""
    glyphs = _from_left_to_right(letters)
    kinds = "".join(map(_kind, glyphs))
    if kinds.count("R") >= kinds.count("L") or kinds.strip("NS ").endswith("R") > kinds.startswith("L"):
        glyphs = _reversed(glyphs, kinds)
    else:
        for run in _RIGHT_TO_LEFT_RUN.finditer(kinds):
            glyphs[run.start() : run.end()] = _reversed(glyphs[run.start() : run.end()], run[0])
    text = _PRESENTATION_FORM.sub(lambda form: unicodedata.normalize("NFKC", form[0]), "".join(glyphs))
    return _BRACKETED.sub(_facing_its_word, text)


def _from_left_to_right(letters: Sequence[PlacedWord]) -> list[str]:
    """Each glyph's text, with its vowel signs, and a space for each gap."""
    bases: list[PlacedWord] = []
    texts: list[str] = []
    signs = [letter for letter in letters if unicodedata.combining(letter.text[0])]
    for letter in sorted(letters, key=lambda letter: letter.left + letter.right):
        if unicodedata.combining(letter.text[0]):
            continue
        if bases and (letter.left, letter.right) == (bases[-1].left, bases[-1].right):
            texts[-1] += letter.text
        else:
            bases.append(letter)
            texts.append(letter.text)
    # PDFium gives the letters of a ligature backwards. Alef never joins a lam that follows it.
    texts = [_ALEF_LAM.sub(r"ل\1", text[::-1]) if RIGHT_TO_LEFT.match(text) else text for text in texts]
    for sign in signs if bases else []:
        distances = [abs(base.centre[0] - sign.centre[0]) for base in bases]
        texts[distances.index(min(distances))] += sign.text
    reaches = accumulate((base.right for base in bases), max)
    gaps = [0.0] + [(base.left - reach) / base.size for reach, base in zip(reaches, bases[1:], strict=False)]
    # Some files give only the ink of each letter, which leaves gaps inside words: up to half of a space.
    spaces = [gap for gap in gaps if _LEAST_SPACE < gap < 0.6]
    least = max(_LEAST_SPACE, 0.55 * median(spaces)) if spaces else _LEAST_SPACE
    # Others set words so tightly that only the space in the file shows where one ends.
    spaced = {
        (id(after), id(before))
        for before, after in pairwise(letters)
        if after.spaced and RIGHT_TO_LEFT.match(after.text) and before.text not in "()[]"
    }
    glyphs = texts[:1]
    for (left, right), gap, text in zip(pairwise(bases), gaps[1:], texts[1:], strict=True):
        glyphs += [" ", text] if gap > least or (id(left), id(right)) in spaced else [text]
    return glyphs


def _kind(glyph: str) -> str:
    """A letter (R or L), a digit, a separator in a number, a sign beside one, a space, or neutral."""
    kinds = {"R": "R", "AL": "R", "L": "L", "EN": "D", "AN": "D", "CS": "S", "ES": "S", "ET": "$", "WS": " "}
    return "%" if glyph in "%٪" else kinds.get(unicodedata.bidirectional(glyph[0]), "N")


def _reversed(glyphs: list[str], kinds: str) -> list[str]:
    """Numbers and Latin words keep their direction."""
    glyphs = list(glyphs)
    for run in _LEFT_TO_RIGHT_RUN.finditer(kinds):
        glyphs[run.start() : run.end()] = glyphs[run.start() : run.end()][::-1]
    return glyphs[::-1]


def _facing_its_word(bracket: re.Match[str]) -> str:
    """Some files store a bracket by its shape, and some by its meaning."""
    opens = bracket.string[bracket.end() : bracket.end() + 1].isalnum()
    return bracket[0].translate(str.maketrans(")]", "([") if opens else str.maketrans("([", ")]"))

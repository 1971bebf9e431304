"""The sources of one answer, arranged to find the lines that bear on a statement."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from triton_rag.text.paths import path_words
from triton_rag.text.words import FUNCTION_WORDS, UNSPACED, sentences, words
from triton_rag.types import Passage

# Longer words are compared by their start, which stands in for stemming in any language.
_STEM_LETTERS = 5
_ACCENTS = re.compile("[\u0300-\u036f]")
# Words about the answer itself, and those that only join others.
_FILLER = FUNCTION_WORDS | frozenset(
    words(
        "according additionally answer based context described document documents finally following "
        "furthermore given however include includes including information mentioned mentions passage "
        "passages provided question source sources specifically stated states therefore"
    )
)


def terms(text: str) -> set[str]:
    """Returns the stems of the words that carry a meaning."""
    # Any long Chinese passage holds many common characters, so there the pairs are the words.
    runs = [] if text.isascii() else UNSPACED.findall(text)
    pairs = {run[n : n + 2] for run in runs for n in range(max(len(run) - 1, 1))}
    return pairs.union(map(_stem, set(words(UNSPACED.sub(" ", text) if runs else text)) - _FILLER))


@lru_cache(1 << 15)
def _stem(word: str) -> str:
    if not word.isascii():
        word = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    return word.removesuffix("s")[:_STEM_LETTERS].removesuffix("e") if word.isalpha() else word


@dataclass(frozen=True)
class Line:
    """A sentence, list item or table row of a source."""

    # From 1, as citations count.
    source: int
    place: int
    text: str
    terms: set[str]


class Evidence:
    def __init__(self, passages: Sequence[Passage]) -> None:
        self._titles = [" > ".join(dict.fromkeys(filter(None, [p.title, p.heading]))) for p in passages]
        self._paths = [path_words(passage.doc_id).split() for passage in passages]
        self._labels = [terms(f"{p.doc_id} {title}") for p, title in zip(passages, self._titles, strict=True)]
        self._lines = [
            [Line(n, place, text.strip(), terms(text)) for place, text in enumerate(sentences(passage.text))]
            for n, passage in enumerate(passages, 1)
        ]
        self.lines = [line for lines in self._lines for line in lines]
        self._counts = Counter(term for line in self.lines for term in line.terms)
        self.terms = set(self._counts).union(*self._labels)

    def cover(self, wanted: set[str], most: int, preferred: Sequence[int] = ()) -> list[Line]:
        """Returns the few lines that together hold most of these terms, best first."""
        chosen: list[Line] = []
        left = set(wanted)

        def gain(line: Line) -> tuple[float, bool]:
            return self._weight(left, line.terms, line.source), line.source in preferred

        while len(chosen) < most and (best := max(self.lines, key=gain, default=None)) and gain(best)[0]:
            chosen.append(best)
            left -= self.terms_of(best)
        return chosen

    def window(self, wanted: set[str], size: int) -> list[Line]:
        """Returns the run of about `size` words that holds most of these terms."""

        def weight(run: list[Line]) -> float:
            return self._weight(wanted, set().union(*(line.terms for line in run)), run[0].source)

        return max((run for lines in self._lines for run in _runs(lines, size)), key=weight, default=[])

    def terms_of(self, line: Line) -> set[str]:
        return line.terms | self._labels[line.source - 1]

    def quote(self, lines: Iterable[Line], wanted: set[str]) -> str:
        """Returns the lines in reading order, each source's under its title."""
        ordered = sorted({(line.source, line.place, line.text) for line in lines})
        return "\n".join(
            self._titled(n, " ".join(text for _, _, text in group), wanted)
            for n, group in groupby(ordered, lambda line: line[0])
        )

    def _titled(self, source: int, text: str, wanted: set[str]) -> str:
        """Often only a file's name says which site or year it is about."""
        title = self._titles[source - 1]
        unsaid = wanted - terms(f"{title} {text}")
        title = " ".join([*(word for word in self._paths[source - 1] if terms(word) & unsaid), title]).strip()
        return f"{title}: {text}" if title else text

    def _weight(self, wanted: set[str], held: set[str], source: int) -> float:
        """A term that many lines have says little about which one is meant."""
        found = (wanted & held) | (wanted & self._labels[source - 1])
        return math.fsum(1 / math.sqrt(self._counts[term] or 1) for term in found)


def _runs(lines: list[Line], size: int) -> Iterable[list[Line]]:
    lengths = [len(line.text.split()) for line in lines]
    for start in range(len(lines)):
        end, total = start + 1, lengths[start]
        while end < len(lines) and total + lengths[end] <= size:
            end, total = end + 1, total + lengths[end]
        yield lines[start:end]
        if end == len(lines):
            return

"""Finds the series that a question may be about, and which of its words name each."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from triton_rag.rag.model import Candidate
from triton_rag.rag.retrieval.reach import Document, Reach
from triton_rag.rag.retrieval.versions import newest_first, successor
from triton_rag.text.paths import path_words
from triton_rag.text.periods import Period, take_periods
from triton_rag.text.words import FUNCTION_WORDS

WORD = re.compile(r"(\w+(?:[-.&]\w+)*)(['’]s?(?!\w))?")

_DOCUMENTS_CONSIDERED = 16
_MAX_WORDS = 16
# A word is a series' own if this share of its best passages are in that series.
_OWN_SHARE = 0.75
_PASSAGES_OF_A_NAME = 40


class Series(NamedTuple):
    # Newest first. A document that has no look-alike is a series of one.
    members: list[Document]
    # The question's words that name it, in lower case.
    names: frozenset[str]
    # Whether each member tells of its own time, as reports do. Otherwise they are versions of one document.
    is_records: bool = False
    # Whether one of its names is rare elsewhere, as a company's is and "report" is not.
    has_own_name: bool = False
    # The names that only pick it out, and are no part of the question's subject.
    labels: frozenset[str] = frozenset()
    # The names that only its first page has.
    called: str = ""


def find_series(
    hits: Iterable[Candidate], periods: list[Period], reach: Reach, known: Sequence[list[Document]] = ()
) -> list[list[Document]]:
    """Adds the series of the hits' documents to the known ones."""
    families = list(known)
    keys = {key for members in families for key in members[0].card.series}
    for hit in hits:
        own = reach.card(hit).series
        if own and keys.isdisjoint(own) and len(families) < len(known) + _DOCUMENTS_CONSIDERED:
            families.append(newest_first(reach.series(hit, periods)))
            keys.update(own)
    return families


def name_series(
    text: str, families: list[list[Document]], periods: list[Period], reach: Reach
) -> list[Series]:
    """Searches for each word alone, since the tables of a company's report may never name it."""
    spellings = {m[1].lower(): m[1] for m in WORD.finditer(text) if m[1].lower() not in FUNCTION_WORDS}
    words = [word for word in list(spellings.values())[:_MAX_WORDS] if reach.terms(word)]
    found = dict(zip(words, reach.by_keywords_of_each(words, _PASSAGES_OF_A_NAME), strict=True))
    families = find_series(
        reach.read(hit for hits in found.values() for hit in hits[:1]), periods, reach, families
    )
    are_records = [len(members) > 1 and not successor(members[1].card, members) for members in families]
    # In lower case, a word is taken for a proper name only where there are several series to tell apart.
    proper = {word for word in words if sum(are_records) > 1 or not word.islower()}

    def is_own(word: str, members: list[Document]) -> bool:
        inside = sum(row in member.rows for row, _ in found[word] for member in members)
        return inside > _OWN_SHARE * len(found[word])

    everyone = []
    for members, is_records in zip(families, are_records, strict=True):
        card = members[0].card
        in_name = set(reach.terms(take_periods(f"{path_words(card.doc_id)} {card.title}")[1]))
        names = {word for word in words if in_name.issuperset(reach.terms(word))}
        # Reports may be filed under a ticker or a number, and name their company only on the cover.
        on_cover = {word for word in proper if is_records and _is_a_name_in(card.opening, word)}
        own = {word for word in names | on_cover if len(members) > 1 and is_own(word, members)}
        labels = frozenset(word.lower() for word in (names | own) & proper if is_records)
        called = " ".join(word for word in words if word in own - names)
        lowered = frozenset(map(str.lower, names | own))
        everyone.append(Series(members, lowered, is_records, bool(own), labels, called))
    return everyone


def names_of(everyone: Iterable[Series]) -> frozenset[str]:
    return frozenset(name for series in everyone if len(series.members) > 1 for name in series.names)


def _is_a_name_in(text: str, word: str) -> bool:
    if word.lower() not in text.lower():
        return False
    spellings = re.findall(rf"(?<![\w./]){re.escape(word)}(?!\w)", text, re.IGNORECASE)
    return bool(spellings) and not any(map(str.islower, spellings))

"""Tells which documents a newer version stands in for, and ranks the current one first."""

import math
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import PurePosixPath

from msgspec.structs import replace

from triton_rag.rag.model import Candidate, Retrieved
from triton_rag.rag.question.times import Time
from triton_rag.rag.retrieval.reach import Document, Reach
from triton_rag.search.cards import Card
from triton_rag.store.arrays import Vectors
from triton_rag.text.paths import path_words
from triton_rag.text.periods import take_periods
from triton_rag.text.words import content_words, words
from triton_rag.types import Hit

# Each of these tells of its own time, so the next one does not replace it.
_RECORDS = frozenset(
    words(
        "report reports minutes notes agenda meeting meetings newsletter newsletters news statement "
        "statements invoice invoices receipt results review survey budget accounts quarterly annual monthly "
        "weekly log changelog release releases incident postmortem"
    )
)
_CHARS_OF_A_COVER = 400
# The share of their opening words that two versions have in common.
_ALIKE = 0.4
# Handicaps, in the reranker's logits.
_SUPERSEDED, _OLDER = 3.0, 1.5
_HITS_IN_A_SUCCESSOR = 2
_SUCCESSORS_SEARCHED = 3


def newest_first(members: Iterable[Document]) -> list[Document]:
    return sorted(members, key=lambda member: _age(member.card), reverse=True)


def successor(old: Card, members: Sequence[Document]) -> Document | None:
    """Returns the member of its series that stands in for a document. They are newest first."""
    if old.status == "current":
        return None
    newer = (each for each in members if _age(each.card) > _age(old) and _is_in_force(each.card))
    return next((each for each in newer if _replaces(each.card, old)), None)


def note_versions(found: Retrieved, vector: Vectors, reach: Reach, time: Time) -> None:
    """Dates every passage, handicaps the older ones, and adds their successors' best passages."""
    verdicts: dict[tuple[str, str], Document | None] = {}
    older: set[tuple[str, str]] = set()
    for candidate in (*found.candidates, *found.linked, *found.nearby):
        card = reach.card(candidate)
        if card.series and candidate.document not in verdicts:
            members = newest_first(reach.series(candidate, filtered=False))
            verdicts[candidate.document] = successor(card, members)
            if card.period and card.as_of < members[0].card.as_of and not (time.periods or time.several):
                older.add(candidate.document)
        newer = verdicts.get(candidate.document)
        candidate.date, candidate.superseded = card.date, bool(newer) or card.status == "archived"
        if candidate.superseded and not time.past:
            candidate.handicap = max(candidate.handicap, _SUPERSEDED)
            candidate.successor = newer.card.doc_id if newer else _namesake(card, found.candidates, reach)
        elif candidate.document in older and not candidate.superseded:
            candidate.handicap = max(candidate.handicap, _OLDER)
    known = {candidate.row for candidate in (*found.candidates, *found.linked)}
    successors = list({newer.rows: newer for newer in verdicts.values() if newer and not time.past}.values())
    for rows, card in successors[:_SUCCESSORS_SEARCHED]:
        hits = reach.within(rows, vector, _HITS_IN_A_SUCCESSOR)
        added = reach.read(Hit(row, 0) for row, _ in hits if row not in known)
        found.candidates += [replace(candidate, date=card.date) for candidate in added]


def current_first(candidates: list[Candidate]) -> list[Candidate]:
    """Moves a successor's best passage ahead of what it supersedes, so that it is never the one left out."""
    ranked = list(candidates)
    for old in candidates:
        new = next((c for c in ranked if c.document == (old.collection, old.successor)), None)
        if new and ranked.index(new) > (place := ranked.index(old)):
            ranked.remove(new)
            ranked.insert(place, new)
            new.score = math.nextafter(old.score, math.inf)
            if new.relevance is not None and old.standing is not None:
                new.handicap = min(new.handicap, new.relevance - old.standing)
    return ranked


def _age(card: Card) -> tuple[int, tuple[int, ...], date]:
    """Greater is newer."""
    standing = {"current": 2, "archived": -1, None: 0 if card.called_old else 1}[card.status]
    return standing, card.version, card.as_of


def _is_in_force(card: Card) -> bool:
    """Next year's policy does not replace this year's."""
    return card.status != "archived" and not (card.period and card.period.first > date.today())


def _replaces(new: Card, old: Card) -> bool:
    if old.status == "archived" or (old.called_old and not new.called_old):
        return True
    # Two pages with one title, such as those of two countries, may both be current.
    if not (old.series[0].startswith("/") and old.series[0] in new.series):
        return False
    cover = (word for word in old.opening[:_CHARS_OF_A_COVER].split() if not word.islower())
    if _RECORDS.intersection(words(" ".join([path_words(old.doc_id), old.title, *cover]))):
        return False
    return _share(set(content_words(old.opening)), set(content_words(new.opening))) >= _ALIKE


def _namesake(old: Card, candidates: Sequence[Candidate], reach: Reach) -> str | None:
    """An archived page is often renamed, so the current one is looked for among the other candidates."""
    cards = (reach.card(candidate) for candidate in candidates)
    current = (card for card in cards if card.status != "archived" and card.doc_id != old.doc_id)
    return next((card.doc_id for card in current if _have_one_name(card, old)), None)


def _have_one_name(one: Card, other: Card) -> bool:
    names = [
        [set(content_words(take_periods(name)[1])) for name in (card.title, PurePosixPath(card.doc_id).stem)]
        for card in (one, other)
    ]
    (title, stem), (other_title, other_stem) = names
    return _share(title, other_title) >= 1 or _share(title | stem, other_title | other_stem) > 0.5


def _share(one: set[str], other: set[str]) -> float:
    """Of the smaller set."""
    return len(one & other) / max(min(len(one), len(other)), 1)

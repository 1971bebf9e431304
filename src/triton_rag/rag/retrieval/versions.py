"""Tells which documents a newer version stands in for, and ranks the current one first."""

import math
import re
from collections.abc import Sequence
from datetime import date
from pathlib import PurePosixPath

from msgspec.structs import replace

from triton_rag.documents.model import DataTable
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
        "statements invoice invoices receipt results survey budget accounts log changelog releases postmortem"
    )
)
_COVER_OF_A_REPORT = re.compile(r"(annual|quarterly|interim) (report|statement)", re.IGNORECASE)
_CHARS_OF_A_COVER = 400
# The share of their opening words that two versions have in common.
_ALIKE = 0.4
# Handicaps, in the reranker's logits.
_SUPERSEDED, _OLDER = 3.0, 1.5
_SUCCESSORS_TRIED, _SUCCESSORS_SEARCHED = 3, 8


def newest_first(members: Sequence[Document]) -> list[Document]:
    return sorted(members, key=lambda member: _age(member.card, members), reverse=True)


def successor(old: Card, members: Sequence[Document]) -> Document | None:
    """Returns the member of its series that stands in for a document. They are newest first."""
    if old.status == "current" or _is_future(old):
        return None
    age = _age(old, members)
    newer = (each for each in members[:_SUCCESSORS_TRIED] if _age(each.card, members) > age)
    return next((each for each in newer if _is_in_force(each.card) and _replaces(each.card, old)), None)


def is_a_part(one: Candidate, reach: Reach) -> bool:
    """Whether its table only goes on in another file, as when each month's claims have their own."""
    if not (card := reach.card(one)).series or card.status == "archived" or not (own := reach.tables(one)):
        return False
    members = newest_first(reach.series(one, filtered=False))
    others = (table for each in members[:2] for table in reach.tables(replace(one, row=each.rows.start)))
    return any(_has_other_rows(own[0], table) for table in others)


def _has_other_rows(one: DataTable, other: DataTable) -> bool:
    """A price list's dates move on too, but it names the same things again."""
    pairs = [(a, b) for a in one.columns for b in other.columns if (a.name, a.kind) == (b.name, b.kind)]
    dates = [(a.examples, b.examples) for a, b in pairs if a.kind == "date" and a.examples and b.examples]
    keys = [{*a.examples} & {*b.examples} for a, b in pairs if a.kind == "text" and a.distinct == one.rows]
    return not any(keys) and any(a[-1] < b[0] or b[-1] < a[0] for a, b in dates)


def are_alike(one: Card, other: Card) -> bool:
    return _share(set(content_words(one.opening)), set(content_words(other.opening))) >= _ALIKE


def note_versions(found: Retrieved, vector: Vectors, reach: Reach, time: Time) -> None:
    """Dates every passage, handicaps the older ones, and adds their successors' best passages."""
    verdicts: dict[tuple[str, str], Document | None] = {}
    older: set[tuple[str, str]] = set()
    listed = found.listing.passages if found.listing else []
    for candidate in (*found.candidates, *found.linked, *found.nearby, *listed):
        card = reach.card(candidate)
        if card.series and candidate.document not in verdicts and not is_a_part(candidate, reach):
            members = newest_first(reach.series(candidate, filtered=False))
            verdicts[candidate.document] = successor(card, members)
            if card.period and card.as_of != members[0].card.as_of and not (time.periods or time.several):
                older.add(candidate.document)
        newer = verdicts.setdefault(candidate.document, None)
        candidate.date, candidate.superseded = card.date, bool(newer) or card.status == "archived"
        if candidate.superseded and not time.past:
            candidate.handicap = max(candidate.handicap, _SUPERSEDED)
        elif candidate.document in older and not candidate.superseded:
            candidate.handicap = max(candidate.handicap, _OLDER)
    replaced = [candidate for candidate in found.candidates if candidate.superseded and not time.past]
    for old in replaced[:_SUCCESSORS_SEARCHED]:
        if newer := verdicts.get(old.document) or _namesake(reach.card(old), found.candidates, reach):
            _add_counterpart(old, newer, vector, found.candidates, reach)
    stood_in_for, asked = {old.document for old in replaced if old.successor is not None}, found.query.text
    current = " ".join(candidate.searchable for candidate in found.candidates if not candidate.superseded)
    for old in (*found.candidates, *found.linked):
        old.is_needless = old.document in stood_in_for and not _has_own_name(old, asked, current)


def _has_own_name(old: Candidate, asked: str, current: str) -> bool:
    """Whether the question names what only the old version does, such as a former supplier."""
    names = set(words(" ".join(word for word in old.searchable.split() if word[0].isupper())))
    return bool(names.intersection(content_words(asked)).difference(words(current)))


def _add_counterpart(
    old: Candidate, newer: Document, vector: Vectors, candidates: list[Candidate], reach: Reach
) -> None:
    """Puts the passage of the newer document that is most like the old one beside it, to be reranked too."""
    for row, _ in reach.within(newer.rows, reach.vector(old.row) + vector, 1):
        known = next((candidate for candidate in candidates if candidate.row == row), None)
        new, old.successor = known or replace(reach.read([Hit(row, 0)])[0], date=newer.card.date), row
        if not known or candidates.index(known) > candidates.index(old):
            candidates[:] = [candidate for candidate in candidates if candidate is not known]
            new.score = max(new.score, old.score)
            candidates.insert(candidates.index(old), new)


def current_first(candidates: list[Candidate]) -> list[Candidate]:
    """Moves a current passage ahead of the one that it supersedes."""
    ranked, by_row = list(candidates), {candidate.row: candidate for candidate in candidates}
    for old in candidates:
        if old.successor is None or not (new := by_row.get(old.successor)):
            continue
        if ranked.index(new) > (place := ranked.index(old)):
            ranked.remove(new)
            ranked.insert(place, new)
            new.score = math.nextafter(old.score, math.inf)
        if new.relevance is not None and old.standing is not None:
            new.handicap = min(new.handicap, new.relevance - old.standing)
    return ranked


def _age(card: Card, members: Sequence[Document]) -> tuple[object, ...]:
    """Greater is newer. Version numbers go before dates only if every member has one."""
    by_version = card.version if all(member.card.version for member in members) else ()
    return card.status == "current", _is_in_force(card), by_version, card.as_of, card.version


def _is_in_force(card: Card) -> bool:
    return card.status == "current" or not (card.status or card.called_old or _is_future(card))


def _is_future(card: Card) -> bool:
    return bool(card.period and card.period.first > date.today())


def _replaces(new: Card, old: Card) -> bool:
    # Two pages with one title, such as those of two countries, may both be current.
    has_one_path = old.series[0].startswith("/") and old.series[0] in new.series
    if old.status == "archived" or (old.called_old and has_one_path):
        return True
    is_record = _RECORDS.intersection(words(f"{path_words(old.doc_id)} {old.title}"))
    is_report = _COVER_OF_A_REPORT.search(old.opening[:_CHARS_OF_A_COVER])
    return has_one_path and not (is_record or is_report) and are_alike(old, new)


def _namesake(old: Card, candidates: Sequence[Candidate], reach: Reach) -> Document | None:
    """An archived page is often renamed, so the current one is looked for among the other candidates."""
    current = (candidate for candidate in candidates if not candidate.superseded)
    return next((reach.document(c.row) for c in current if _have_one_name(reach.card(c), old)), None)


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

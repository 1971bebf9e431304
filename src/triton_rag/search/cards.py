"""What a document says of itself as a whole: when it is from, and whether it is current.

A card rests on one document alone, so it can reveal nothing about another.
"""

import datetime
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from triton_rag.text.paths import is_path, path_words
from triton_rag.text.periods import (
    Period,
    period_in,
    take_parts_of_year,
    take_periods,
    take_version,
    whole_year,
)
from triton_rag.text.words import words
from triton_rag.types import Passage

OPENING_ROWS = 4

_WRITTEN_DATES = ("updated", "last_updated", "lastmod", "last_reviewed_at", "date", "published")
_STATUSES: dict[str, Literal["current", "archived"]] = {
    "current": "current",
    **dict.fromkeys(("archived", "superseded", "deprecated", "obsolete"), "archived"),
}
_RETIRED = frozenset(words("archived deprecated obsolete outdated superseded"))
# A folder is an archive if its name has one of these, and says little else.
_ARCHIVES = _RETIRED | frozenset(words("archive archives attic old older previous"))
_FOLDER_OF_KIND = frozenset(words("versions docs documents files pages policies content stuff"))
# As a folder or at the end of a name, these mark a document that has a twin without them.
_NOT_IN_FORCE = _ARCHIVES | frozenset(words("former legacy retired backup bak draft drafts copy"))
_SAME_DOCUMENT = _NOT_IN_FORCE | frozenset(words("current latest new final updated revised"))
_RETIRED_TITLE = re.compile(rf"(^|[(\[])({'|'.join(_RETIRED)})[)\]:]", re.IGNORECASE)
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
# A date on the first page counts if it is labelled as the document's own.
_DATE_LABEL = re.compile(
    r"(?:\b(?:period|quarter|year) end(?:ed|ing)|(?:^|[.|,(] )\W{0,4}(?:(?:last|date) )?"
    r"(?:(?:updated|revised|reviewed|published|issued)(?: on)?|effective(?: date| from| as of)?|valid from"
    r"|dated|date(?=\W{0,3}:)))\W{1,6}(?P<rest>\w[^\n|]{3,24})",
    re.IGNORECASE | re.MULTILINE,
)
_DIGIT = re.compile(r"\d")


class Card(NamedTuple):
    doc_id: str
    title: str
    # The time that the document is about, if it says so.
    period: Period | None
    # ISO 8601. The file's own dates stand in where the document gives none.
    date: str | None
    # Orders versions: the start of its period, or else the day on which its file last changed.
    as_of: datetime.date
    version: tuple[int, ...]
    status: Literal["current", "archived"] | None
    # Whether its name calls it old or a draft, as `prices_old.xlsx` does.
    called_old: bool
    # The start of its first page.
    opening: str
    series: list[str]


def read_card(passages: Sequence[Passage]) -> Card:
    """Reads a document's first passages."""
    first = passages[0]
    doc_id, title, metadata = first.doc_id, first.title, first.metadata
    opening = "\n".join(passage.text for passage in passages if passage.page == first.page)
    series = series_keys(doc_id, title, metadata.get("date") is not None)
    # Most records have nothing to tell, and a search reads the cards of fifty.
    if not (series or is_path(doc_id)) and metadata.keys().isdisjoint([*_WRITTEN_DATES, "status"]):
        return Card(doc_id, title, None, None, datetime.date.max, (), None, False, opening, series)
    named, version = stamps_in_name(doc_id, title)
    written = next(filter(None, (period_in(str(metadata.get(key, ""))) for key in _WRITTEN_DATES)), None)
    own = written
    if is_path(doc_id) and not written:
        shown = next(filter(None, (period_in(m["rest"]) for m in _DATE_LABEL.finditer(opening))), None)
        of_file = (period_in(str(metadata.get(key, ""))) for key in ("saved", "created", "modified"))
        written = shown if shown and (not named or _agree(shown, named)) else None
        own = written or named or next(filter(None, of_file), None)
    as_of = named or written or period_in(str(metadata.get("saved") or metadata.get("modified", "")))
    status = str(metadata.get("status", "")).lower()
    return Card(
        doc_id=doc_id,
        title=title,
        period=named or written,
        date=own.iso if own else None,
        as_of=as_of.first if as_of else datetime.date.max,
        version=version,
        status=_STATUSES.get(status) or _status_by_name(doc_id, title),
        called_old=status == "draft" or "DRAFT" in title or not _NOT_IN_FORCE.isdisjoint(_split(doc_id)[1]),
        opening=opening,
        series=series,
    )


def stamps_in_name(doc_id: str, title: str) -> tuple[Period | None, tuple[int, ...]]:
    # The file's name says more than its folders do.
    path = _UUID.sub("", doc_id) if is_path(doc_id) else ""
    labels = [*reversed(path.split("/")), title]
    period = next(filter(None, map(period_in, labels)), None)
    if period and period == whole_year(period.last.year):
        # As in 2026/December.md.
        period = next(iter(take_parts_of_year(f" {path_words(path)}", period.last.year)[0]), period)
    versions = (take_version(take_periods(label)[1])[0] for label in [path_words(path), title])
    return period, next(filter(None, versions), ())


def series_keys(doc_id: str, title: str, is_dated: bool) -> list[str]:
    """Documents are of one series if they share a key: a name that is the same but for dates and versions."""
    # Most records of a large collection end here, which keeps it quick to open.
    if not (is_dated or is_path(doc_id) or _DIGIT.search(title)):
        return []
    path, _, path_is_stamped = _split(doc_id)
    keys = [f"/{' '.join(path)}"] if any(map(str.isalpha, path)) or len(path) > 1 else []
    # Leeds_2024.md and Porto_2024.md may have one title, and are still two series.
    if not (keys and path_is_stamped):
        name, title_is_stamped = _without_stamps(title)
        keys += [" ".join(name)] if name and (title_is_stamped or is_dated or path_is_stamped) else []
    return keys


def _split(doc_id: str) -> tuple[list[str], set[str], bool]:
    """Returns a path's own words, those that mark a version, and whether it has a date or a number too."""
    own, marks, is_stamped = list[str](), set[str](), False
    *folders, file = _UUID.sub("", doc_id).split("/") if is_path(doc_id) else [""]
    for name in (*(f"{folder}/" for folder in folders), f"/{file}"):
        rest, stamped = _without_stamps(path_words(name), is_stamped)
        is_stamped |= stamped
        while rest and rest[-1] in _SAME_DOCUMENT and (name[0] == "/" or _SAME_DOCUMENT.issuperset(rest)):
            marks.add(rest.pop())
        own += rest if not _is_archive(name[:-1]) or name[0] == "/" else []
    return own, marks, is_stamped


def _without_stamps(label: str, has_year: bool = False) -> tuple[list[str], bool]:
    periods, rest = take_periods(label)
    rest = take_parts_of_year(f" {rest}", 2000)[1] if periods or has_year else rest
    version, rest = take_version(rest)
    return words(rest), bool(periods or version)


def _status_by_name(doc_id: str, title: str) -> Literal["archived"] | None:
    return (
        "archived" if any(map(_is_archive, doc_id.split("/")[:-1])) or _RETIRED_TITLE.search(title) else None
    )


def _is_archive(folder: str) -> bool:
    names = {word for word in words(folder) if len(word) > 2 and word.isalpha()}
    return bool(names & _ARCHIVES) and names <= _ARCHIVES | _FOLDER_OF_KIND


def _agree(shown: Period, named: Period) -> bool:
    """A fiscal quarter may lie in the calendar year before its own."""
    is_quarter = 31 < (named.last - named.first).days < 360
    return shown.overlaps(named) or (is_quarter and abs((shown.last - named.last).days) < 366)

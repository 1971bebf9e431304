"""Finds the newest of a series: the sections of a changelog, or documents that differ by date or version."""

import re
from collections.abc import Sequence
from itertools import groupby

from triton_rag.rag.model import Candidate
from triton_rag.rag.retrieval.excerpts import section_rows
from triton_rag.rag.retrieval.reach import Reach
from triton_rag.types import Hit, Passage

# A date's year, month and day, or a version's numbers.
Stamp = tuple[int, ...]

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?<![a-z])({'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])"
_YEAR = r"(?<![\d.])((?:19|20)\d\d)(?!\d)"
_NUMERIC_DATE = re.compile(rf"{_YEAR}[-_./](\d\d?)(?:[-_./](\d\d?))?(?!\d)")
_WRITTEN_DATE = re.compile(
    rf"(?:\b(\d\d?)\w{{0,2}}[ _-])?{_MONTH}[ ,._-]{{0,3}}(?:(\d\d?)\w{{0,2}},?[ _-])?{_YEAR}"
)
_DOTTED_DATE = re.compile(r"\b\d\d?\.\d\d?\.(19|20)\d\d\b")
_QUARTER = re.compile(r"(?<![a-z])q([1-4])(?!\d)")
_VERSION = re.compile(
    r"(?<![\d.])\d{1,4}(?:\.\d{1,4}){1,3}(?!\d)|(?<![a-z])(?:v|version |release |rev )\d{1,4}(?![\d.])"
)
_NUMBERED_HEADING = re.compile(r"\d+(\.\d+)+\.? +[^\W\d]|(section|clause|chapter|article|table|figure|step) ")
_DATE_KEYS = ("date", "published", "updated", "created")
_ASKING_WORDS = "latest newest recent recently new current last version release edition update changed"
_DOCUMENTS = 8
_SERIES_DEPTH = 50
_MAX_SERIES = 2


def newest_parts(terms: list[str], candidates: Sequence[Candidate], reach: Reach) -> list[range]:
    """Returns the newest member of each series that one of the best candidates belongs to."""
    # A series counts only if its candidate has half of the question's other words.
    subject = set(terms) - set(reach.terms(_ASKING_WORDS))
    firsts: dict[str, Candidate] = {}
    for candidate in candidates:
        if not subject or 2 * len(subject.intersection(candidate.terms)) >= len(subject):
            firsts.setdefault(candidate.passage.doc_id, candidate)
    parts = (
        _newest_section(c, reach) or _newest_document(c, reach) for c in list(firsts.values())[:_DOCUMENTS]
    )
    return list(dict.fromkeys(filter(None, parts)))[:_MAX_SERIES]


def date_in(label: str) -> Stamp:
    """Returns the date in a heading, a title or a file name, or an empty tuple."""
    if date := _NUMERIC_DATE.search(label := label.lower()):
        return tuple(int(part or 0) for part in date.groups())
    if date := _DOTTED_DATE.search(label):
        return tuple(map(int, date[0].split(".")))[::-1]
    if date := _WRITTEN_DATE.search(label):
        return int(date[4]), _MONTHS.index(date[2]) + 1, int(date[1] or date[3] or 0)
    if year := re.search(_YEAR, label):
        return int(year[0]), 3 * int(quarter[1]) if (quarter := _QUARTER.search(label)) else 0
    return ()


def version_in(label: str) -> Stamp:
    version = _VERSION.search(label := _DOTTED_DATE.sub("", label.lower()))
    return (
        tuple(map(int, re.findall(r"\d+", version[0])))
        if version and not _NUMBERED_HEADING.match(label)
        else ()
    )


def newest_of(members: Sequence[Sequence[str]]) -> int | None:
    """Returns the position of the newest member, by their labels, or None if no two can be compared.

    A version cannot be compared with a date, so the kind that more members have decides.
    """
    by_kind = [
        [next(filter(None, map(read, labels)), ()) for labels in members] for read in (version_in, date_in)
    ]
    stamps = max(by_kind, key=lambda each: len(set(filter(None, each))))
    return stamps.index(max(stamps)) if len(set(filter(None, stamps))) > 1 else None


def _newest_section(candidate: Candidate, reach: Reach) -> range | None:
    entries = reach.entries(reach.document_rows(candidate.row))
    first_rows: dict[str, int] = {}
    for entry in (next(run) for _, run in groupby(entries, lambda entry: entry.heading)):
        trail = entry.heading.split(" > ")
        stamped = [depth for depth, heading in enumerate(trail, 1) if version_in(heading) or date_in(heading)]
        if stamped:
            first_rows.setdefault(" > ".join(trail[: stamped[-1]]), entry.row)
    headings = list(first_rows)
    if (newest := newest_of([heading.split(" > ")[::-1] for heading in headings])) is None:
        return None
    return section_rows(entries, first_rows[headings[newest]], headings[newest])


def _newest_document(candidate: Candidate, reach: Reach) -> range | None:
    """Documents are one series if their titles or their ids are the same but for numbers and months."""
    passage = candidate.passage
    title, name = _without_stamp(passage.title), _without_stamp(passage.doc_id)
    series = {passage.doc_id: candidate.row}
    for row, _ in reach.by_keywords(f"{title} {name}", _SERIES_DEPTH) + reach.by_keywords(
        title, _SERIES_DEPTH
    ):
        doc_id, other = reach.document_name(row)
        if (title and _without_stamp(other) == title) or (
            (date_in(doc_id) or version_in(doc_id)) and _without_stamp(doc_id) == name
        ):
            series.setdefault(doc_id, row)
    members = reach.read(Hit(row, 0) for row in series.values())
    for labels in (_own_labels, lambda each: [str(each.metadata.get("modified", ""))]):
        if (newest := newest_of([labels(member.passage) for member in members])) is not None:
            return reach.document_rows(members[newest].row)
    return None


def _own_labels(passage: Passage) -> list[str]:
    return [*(str(passage.metadata.get(key, "")) for key in _DATE_KEYS), passage.title, passage.doc_id]


def _without_stamp(label: str) -> str:
    return " ".join(re.sub(rf"{_MONTH}|[\W\d_]", " ", label.lower()).split())

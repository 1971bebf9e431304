"""Finds the newest section of a changelog, or of any document whose headings are dates or versions."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from triton_rag.rag.model import Candidate
from triton_rag.rag.retrieval.excerpts import section_rows
from triton_rag.rag.retrieval.reach import Reach
from triton_rag.text.periods import period_in, take_periods, take_version

_ASKING_WORDS = "latest newest recent recently new current last version release edition update changed"
_DOCUMENTS = 8
_MAX_SECTIONS = 2
_STAMPS: list[Callable[[str], Any]] = [lambda label: take_version(take_periods(label)[1])[0], period_in]


def newest_sections(terms: list[str], candidates: Sequence[Candidate], reach: Reach) -> list[range]:
    """A document counts only if its candidate has half of the question's other words."""
    subject = set(terms) - set(reach.terms(_ASKING_WORDS))
    firsts: dict[str, Candidate] = {}
    for candidate in candidates:
        if not subject or 2 * len(subject.intersection(candidate.terms)) >= len(subject):
            firsts.setdefault(candidate.passage.doc_id, candidate)
    sections = (_newest_section(candidate, reach) for candidate in list(firsts.values())[:_DOCUMENTS])
    return list(filter(None, sections))[:_MAX_SECTIONS]


def newest_of(members: Sequence[Sequence[str]]) -> int | None:
    """Returns the position of the newest member, by their labels, or None if no two can be compared.

    A version cannot be compared with a date, so the kind that more members have decides.
    """
    by_kind = [[next(filter(None, map(read, labels)), ()) for labels in members] for read in _STAMPS]
    stamps = max(by_kind, key=lambda each: len(set(filter(None, each))))
    return stamps.index(max(stamps)) if len(set(filter(None, stamps))) > 1 else None


def _newest_section(candidate: Candidate, reach: Reach) -> range | None:
    entries = reach.entries(reach.document_rows(candidate.row))
    first_rows: dict[str, int] = {}
    for entry in (next(run) for _, run in groupby(entries, lambda entry: entry.heading)):
        trail = entry.heading.split(" > ")
        stamped = [depth for depth, label in enumerate(trail, 1) if any(read(label) for read in _STAMPS)]
        if stamped:
            first_rows.setdefault(" > ".join(trail[: stamped[-1]]), entry.row)
    headings = list(first_rows)
    if (newest := newest_of([heading.split(" > ")[::-1] for heading in headings])) is None:
        return None
    return section_rows(entries, first_rows[headings[newest]], headings[newest])

"""Finds what no choice of passages can stand in for: tables to query, and whole lists of documents."""

import heapq
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from msgspec.structs import replace

from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.checks.tables import is_about_many_rows, without_aggregates
from triton_rag.rag.model import (
    OTHER_PERIODS,
    PASSED_OVER,
    Candidate,
    FoundTable,
    Listing,
    Question,
    Retrieved,
)
from triton_rag.rag.question.lists import asked_list
from triton_rag.rag.question.times import read_time
from triton_rag.rag.retrieval.reach import Reach
from triton_rag.rag.retrieval.versions import is_a_part
from triton_rag.rag.timing import ms_since
from triton_rag.text.words import content_words, word_starts, words
from triton_rag.types import Hit

_LEADING_DOCUMENTS, _TABLES_BY_NAME, _MOST_TABLES = 6, 5, 12
# The rest of the batch waits while a list is made.
_MOST_LISTED, _MOST_SECONDS = 50, 1


def other_tables(found: Retrieved, reach: Reach) -> list[Candidate]:
    """One table's rows can fill the results, while the right table has only a column's name to match."""
    asked, scores = found.query.text, defaultdict[int, float](float)
    if not is_about_many_rows(asked) or not any(map(reach.tables, _leading(found))):
        return []
    for start in set(word_starts(" ".join(content_words(without_aggregates(asked))))):
        for row in (rows := reach.tables_with(start)):
            scores[row] += len(rows) ** -0.5
    known = _first_of_each([*_leading(found), *found.linked])
    best = reach.read(Hit(row, 0) for row in heapq.nlargest(_TABLES_BY_NAME, scores, scores.__getitem__))
    return [each for each in best if each.document not in known]


def leading_tables(found: Retrieved, reach: Reach) -> list[FoundTable]:
    """Returns those first whose names and columns have most of the question's words."""
    wanted = (
        c for c in _first_of_each([*_leading(found), *found.linked]).values() if c.target != PASSED_OVER
    )
    tables = [FoundTable(ref, each) for each in wanted if not each.is_needless for ref in reach.tables(each)]
    for table in (each for each in tables if _needs_other_files(each, found.query.text, reach)):
        table.ref = replace(table.ref, gaps=(*table.ref.gaps, OTHER_PERIODS))
    asked = terms(found.query.text) if tables else set()
    return sorted(tables, key=lambda each: -len(asked & terms(f"{each.title} {each.headers}")))[:_MOST_TABLES]


def _needs_other_files(table: FoundTable, asked: str, reach: Reach) -> bool:
    if not (own := reach.card(table.found_by).period) or not is_a_part(table.found_by, reach):
        return False
    # A workbook may have a sheet for each month.
    dates = [column.examples for column in table.ref.columns if column.kind == "date" and column.examples]
    spans = [(ends[0][:7], ends[-1][:7]) for ends in dates]
    time = read_time(asked, date.today(), int(spans[0][1][:4]) if spans else own.last.year)
    if not time.periods or {"before", "after", "until", "up"} & set(words(asked)):
        return True
    return not all(
        (own.first <= each.first and each.last <= own.last)
        or any(first <= f"{each.first:%Y-%m}" and f"{each.last:%Y-%m}" <= last for first, last in spans)
        for each in time.periods
    )


def _leading(found: Retrieved) -> list[Candidate]:
    return [*_first_of_each(found.candidates).values()][:_LEADING_DOCUMENTS]


def _first_of_each(candidates: Sequence[Candidate]) -> dict[tuple[str, str], Candidate]:
    firsts: dict[tuple[str, str], Candidate] = {}
    for candidate in candidates:
        firsts.setdefault(candidate.document, candidate)
    return firsts


def find_listing(question: Question, reach: Reach) -> Listing | None:
    if not (asked := asked_list(question.english)) or asked.is_negated:
        return None
    began = time.monotonic()
    seconds = min(_MOST_SECONDS, (question.deadline - began) / 2) if question.deadline else _MOST_SECONDS
    listing = Listing(asked.phrase, *reach.mentioning(asked.phrase, _MOST_LISTED, seconds))
    listing.ms = ms_since(began)
    return listing

"""Finds what no choice of passages can stand in for: tables to query, and whole lists of documents."""

import time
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
from triton_rag.text.words import content_words, words
from triton_rag.types import Hit

_LEADING_DOCUMENTS, _MOST_TABLES = 6, 12
_WORDS_SEARCHED, _HITS_A_WORD = 6, 10
# The rest of the batch waits while a list is made.
_MOST_LISTED, _MOST_SECONDS = 50, 1


def other_tables(found: Retrieved, reach: Reach) -> list[Candidate]:
    """One table's rows can fill the results, while the right table has only a column's name to match."""
    documents = _first_of_each([*found.candidates, *found.linked])
    if not is_about_many_rows(found.query.text) or not any(map(reach.tables, found.candidates[:1])):
        return []
    words = content_words(without_aggregates(found.query.text))[:_WORDS_SEARCHED]
    hits = (hit for each in reach.by_keywords_of_each(words, _HITS_A_WORD) for hit in each)
    others = reach.read({reach.document_rows(row): Hit(row, 0) for row, _ in hits}.values())
    return [each for each in others if each.document not in documents and reach.tables(each)][:_MOST_TABLES]


def leading_tables(found: Retrieved, reach: Reach) -> list[FoundTable]:
    """Returns those first whose names and columns have most of the question's words."""
    firsts = [*_first_of_each(found.candidates).values()][:_LEADING_DOCUMENTS]
    wanted = (c for c in _first_of_each([*firsts, *found.linked]).values() if c.target != PASSED_OVER)
    tables = [FoundTable(ref, each) for each in wanted if not each.is_needless for ref in reach.tables(each)]
    for table in (each for each in tables if _needs_other_files(each.found_by, found.query.text, reach)):
        table.ref = replace(table.ref, gaps=(*table.ref.gaps, OTHER_PERIODS))
    asked = terms(found.query.text) if tables else set()
    return sorted(tables, key=lambda each: -len(asked & terms(f"{each.title} {each.headers}")))[:_MOST_TABLES]


def _needs_other_files(one: Candidate, asked: str, reach: Reach) -> bool:
    if not (own := reach.card(one).period) or not is_a_part(one, reach):
        return False
    named = read_time(asked, date.today(), own.last.year).periods
    is_open = not named or {"before", "after", "until", "up"} & set(words(asked))
    return bool(is_open) or any(each.first < own.first or each.last > own.last for each in named)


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

"""Finds what no choice of passages can stand in for: tables to query, and whole lists of documents."""

import time
from collections.abc import Sequence

from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.checks.tables import is_about_many_rows, without_aggregates
from triton_rag.rag.model import PASSED_OVER, Candidate, FoundTable, Listing, Question, Retrieved
from triton_rag.rag.question.lists import asked_list
from triton_rag.rag.retrieval.reach import Reach
from triton_rag.text.words import content_words
from triton_rag.types import Hit

_LEADING_DOCUMENTS, _MOST_TABLES = 6, 12
_WORDS_SEARCHED, _HITS_A_WORD = 6, 10
_MOST_LISTED = 50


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
    asked = terms(found.query.text) if tables else set()
    return sorted(tables, key=lambda each: -len(asked & terms(f"{each.title} {each.headers}")))[:_MOST_TABLES]


def _first_of_each(candidates: Sequence[Candidate]) -> dict[tuple[str, str], Candidate]:
    firsts: dict[tuple[str, str], Candidate] = {}
    for candidate in candidates:
        firsts.setdefault(candidate.document, candidate)
    return firsts


def find_listing(question: Question, reach: Reach) -> Listing | None:
    if not (asked := asked_list(question.english)) or asked.is_negated:
        return None
    began = time.monotonic()
    listing = Listing(asked.phrase, *reach.mentioning(asked.phrase, _MOST_LISTED))
    listing.ms = round((time.monotonic() - began) * 1000, 2)
    for each in listing.passages:
        each.date = reach.card(each).date
    return listing

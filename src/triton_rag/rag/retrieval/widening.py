"""Adds to a search's candidates the other passages that the prompt may need."""

import heapq
from collections.abc import Iterator
from datetime import date

from triton_rag.rag.model import Candidate, Excerpt, ExcerptReason, Retrieved
from triton_rag.rag.question.followups import own_words
from triton_rag.rag.question.needs import asks_only_for_summary
from triton_rag.rag.question.times import read_time
from triton_rag.rag.retrieval.excerpts import characters, excerpt, named_files, part_to_summarize
from triton_rag.rag.retrieval.neighbours import rows_around
from triton_rag.rag.retrieval.reach import Reach
from triton_rag.rag.retrieval.recency import newest_sections
from triton_rag.rag.retrieval.second_search import second_search
from triton_rag.rag.retrieval.wholes import other_tables
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.arrays import Vectors
from triton_rag.types import Hit

# Few texts have longer tokens, so an excerpt of this size fills the prompt's budget.
_CHARACTERS_A_TOKEN = 5
# A document that was pointed to is sent whole if it takes up to this share of the budget.
_SHORT_DOCUMENT = 0.4
_HITS_IN_AN_EXCERPT = 6
_CANDIDATES_WITH_NEIGHBOURS = 10
_CANDIDATES_FOR_NEWEST = 20
_MAX_TERMS = 32


def note_terms(found: Retrieved, reach: Reach) -> None:
    """Notes which of the question's own words each candidate holds."""
    found.terms = reach.terms(" ".join(own_words((found.within or found.query).subject)))[:_MAX_TERMS]
    _note_held(found.candidates, found.terms, reach)


def widen(found: Retrieved, asked: str, vector: Vectors, reach: Reach, pipeline: Pipeline) -> None:
    """Fills in everything of `found` that only a prompt needs. `asked` is the question as it was typed."""
    candidates = found.candidates if found.within else found.candidates[: pipeline.reranker.candidates]
    # Beyond the chosen documents, a second search would find their look-alikes.
    if pipeline.retrieval.second_search and not found.within:
        found.linked = second_search(found.query.subject, found.terms, candidates, reach)
    if not found.within:
        found.linked += other_tables(found, reach)
    if pipeline.context.expand:
        files = named_files(asked, reach)
        known = {candidate.row for candidate in (*candidates, *found.linked)}
        for rows in files:
            hits = reach.within(rows, vector, _HITS_IN_AN_EXCERPT)
            found.linked += reach.read(Hit(row, 0) for row, _ in hits if row not in known)
        room = pipeline.context.max_tokens * _CHARACTERS_A_TOKEN
        found.excerpts = list(_excerpts(found, asked, vector, files, reach, room))
        wanted = {row for part in found.excerpts for row in part.rows}
        for candidate in heapq.nlargest(_CANDIDATES_WITH_NEIGHBOURS, candidates, key=lambda c: c.score):
            wanted.update(filter(reach.allows, rows_around(candidate, reach)))
        wanted.update(reach.block_start(c.row) for c in (*candidates, *found.linked) if c.passage.continues)
        wanted -= {candidate.row for candidate in (*found.candidates, *found.linked)}
        found.nearby = reach.read(Hit(row, 0) for row in sorted(wanted))
    _note_held(found.linked, found.terms, reach)


def _note_held(candidates: list[Candidate], terms: list[str], reach: Reach) -> None:
    for candidate, held in zip(candidates, reach.terms_held([c.row for c in candidates], terms), strict=True):
        candidate.terms = held


def _excerpts(
    found: Retrieved, asked: str, vector: Vectors, files: list[range], reach: Reach, room: int
) -> Iterator[Excerpt]:
    newest = _newest(found, asked, reach)
    for rows in newest:
        # The search may have found only older sections, so the newest one's nearest passages go first.
        part, nearest = excerpt("newest", rows, reach, room), reach.within(rows, vector, _HITS_IN_AN_EXCERPT)
        part.rows = list(dict.fromkeys([*(row for row, _ in nearest), *part.rows]))
        yield part
    wants_summary = found.query.need == "summary"
    # As in "Summarize that".
    means_last_answer = found.query.follows_up and not own_words(asked)
    pointed_to: list[tuple[ExcerptReason, range]] = [("named file", rows) for rows in files]
    if not files and reach.is_filtered and (only := reach.only_document()):
        pointed_to = [("filtered to one document", only)]
    elif (
        not files
        and asks_only_for_summary(asked)
        and not means_last_answer
        and (only := reach.only_document())
    ):
        pointed_to = [("the only document", only)]
    for reason, rows in pointed_to:
        # Of a long document, a question needs its best passages and not a spread.
        if wants_summary or not found.terms or characters(rows, reach) <= room * _SHORT_DOCUMENT:
            yield excerpt(reason, rows, reach, room)
    if wants_summary and not pointed_to and not newest:
        whole = part_to_summarize(found.query.subject, found.candidates, reach, room // 2)
        yield from [excerpt("summary", whole, reach, room)] if whole else []


def _newest(found: Retrieved, asked: str, reach: Reach) -> list[range]:
    if not read_time(asked, date.today()).latest:
        return []
    if not found.within:
        return newest_sections(found.terms, found.candidates[:_CANDIDATES_FOR_NEWEST], reach)
    # "What is in the latest newsletter?" names a document, and nothing to look for in it.
    names_only = found.within.text == found.query.text or found.query.need == "summary"
    return [reach.document_rows(found.candidates[0].row)] if names_only else []

"""Adds to a search's candidates the other passages that the prompt may need."""

from collections.abc import Iterator

from triton_rag.rag.model import Candidate, Excerpt, Retrieved
from triton_rag.rag.question.followups import own_words
from triton_rag.rag.question.needs import asks_for_latest, asks_only_for_summary
from triton_rag.rag.retrieval.excerpts import excerpt, named_files, part_to_summarize
from triton_rag.rag.retrieval.neighbours import rows_around
from triton_rag.rag.retrieval.reach import Reach
from triton_rag.rag.retrieval.recency import newest_parts
from triton_rag.rag.retrieval.second_search import second_search
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.arrays import Vectors
from triton_rag.types import Hit

# Few texts have longer tokens, so an excerpt of this size fills the prompt's budget.
_CHARACTERS_A_TOKEN = 5
_HITS_IN_AN_EXCERPT = 6
_CANDIDATES_WITH_NEIGHBOURS = 10
_CANDIDATES_FOR_NEWEST = 20
_MAX_TERMS = 32


def widen(found: Retrieved, asked: str, vector: Vectors, reach: Reach, pipeline: Pipeline) -> None:
    """Fills in everything of `found` that only a prompt needs. `asked` is the question as it was typed."""
    candidates = found.candidates[: pipeline.reranker.candidates]
    found.terms = reach.terms(" ".join(own_words(found.query.text)))[:_MAX_TERMS]
    _note_terms(candidates, found.terms, reach)
    if pipeline.retrieval.second_search:
        found.linked = second_search(found.query.text, found.terms, candidates, reach)
    if pipeline.context.expand:
        files = named_files(asked, reach)
        known = {candidate.row for candidate in (*candidates, *found.linked)}
        for rows in files:
            hits = reach.within(rows, vector, _HITS_IN_AN_EXCERPT)
            found.linked += reach.read(Hit(row, 0) for row, _ in hits if row not in known)
        room = pipeline.context.max_tokens * _CHARACTERS_A_TOKEN
        found.excerpts = list(_excerpts(found, asked, vector, files, reach, room))
        wanted = {row for part in found.excerpts for row in part.rows}
        for candidate in candidates[:_CANDIDATES_WITH_NEIGHBOURS]:
            wanted.update(filter(reach.allows, rows_around(candidate, reach)))
        wanted.update(reach.block_start(c.row) for c in (*candidates, *found.linked) if c.passage.continues)
        wanted -= {candidate.row for candidate in (*candidates, *found.linked)}
        found.nearby = reach.read(Hit(row, 0) for row in sorted(wanted))
    _note_terms(found.linked, found.terms, reach)


def _note_terms(candidates: list[Candidate], terms: list[str], reach: Reach) -> None:
    in_names = {name: reach.terms(name) for name in {candidate.passage.doc_id for candidate in candidates}}
    for candidate, held in zip(candidates, reach.terms_held([c.row for c in candidates], terms), strict=True):
        candidate.terms = [
            term for term in terms if term in held or term in in_names[candidate.passage.doc_id]
        ]


def _excerpts(
    found: Retrieved, asked: str, vector: Vectors, files: list[range], reach: Reach, room: int
) -> Iterator[Excerpt]:
    candidates = found.candidates[:_CANDIDATES_FOR_NEWEST]
    newest = newest_parts(found.terms, candidates, reach) if asks_for_latest(asked) else []
    for rows in newest:
        # The search may have found only older members, so the newest one's nearest passages go first.
        part, nearest = excerpt("newest", rows, reach, room), reach.within(rows, vector, _HITS_IN_AN_EXCERPT)
        part.rows = list(dict.fromkeys([*(row for row, _ in nearest), *part.rows]))
        yield part
    # As in "Summarize that".
    means_last_answer = found.query.follows_up and not own_words(asked)
    if files:
        yield from (excerpt("named file", rows, reach, room) for rows in files)
    elif reach.is_filtered and (only := reach.only_document()):
        yield excerpt("filtered to one document", only, reach, room)
    elif asks_only_for_summary(asked) and not means_last_answer and (only := reach.only_document()):
        yield excerpt("the only document", only, reach, room)
    elif found.query.need == "summary" and not newest:
        whole = part_to_summarize(found.query.text, found.candidates, reach, room // 2)
        yield from [excerpt("summary", whole, reach, room)] if whole else []

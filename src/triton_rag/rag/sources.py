"""What a caller is shown of the passages: the sources, the closest documents, and the explanation."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from triton_rag.rag.context.selection import Selection
from triton_rag.rag.model import Candidate, Question, Retrieved, Step
from triton_rag.settings.pipeline import Pipeline

_PLACE = ("doc_id", "title", "heading", "start", "end", "page")
_CLOSEST = 3


def describe_sources(found: Retrieved, pipeline: Pipeline) -> list[dict[str, Any]]:
    return [
        {"n": n, **_place(c), "text": c.passage.text, "metadata": c.passage.metadata}
        | {"score": c.score, "url": _url(c, pipeline)}
        | ({"query": c.query} if c.query else {})
        for n, c in enumerate(found.candidates, 1)
    ]


def closest_documents(found: Retrieved, pipeline: Pipeline) -> list[dict[str, Any]]:
    documents: dict[tuple[str, str], Candidate] = {}
    for candidate in found.candidates:
        documents.setdefault(candidate.document, candidate)
    return [
        {
            "doc_id": c.passage.doc_id,
            "title": c.passage.title,
            "url": _url(c, pipeline),
            "collection": c.collection,
        }
        | _currency(c)
        for c in list(documents.values())[:_CLOSEST]
    ]


def steps_taken(question: Question, found: Retrieved) -> list[Step]:
    steps = [
        Step(tool="search", query=text, documents=_documents(further.candidates[:_CLOSEST]))
        for text, further in zip(question.searches, found.further, strict=True)
    ]
    if listing := found.listing:
        named = _documents(listing.passages)
        steps.append(
            Step(tool="list", query=listing.phrase, total=listing.total, documents=named, ms=listing.ms)
        )
    return steps


def _documents(candidates: Sequence[Candidate]) -> list[dict[str, str]]:
    return [{"collection": name, "doc_id": id} for name, id in dict.fromkeys(c.document for c in candidates)]


def explain_search(found: Retrieved, selection: Selection | None = None) -> dict[str, Any]:
    """Lists every candidate. `selection` adds the other passages that were wanted, and their fate."""
    listed: Sequence[Candidate] = [*found.candidates, *found.linked]
    if selection:
        listed = [
            *listed,
            *(c for c in found.nearby if c.row in selection.sent or c.row in selection.left_out),
        ]
    return {
        "searched_for": found.query.texts,
        "changes": found.query.changes,
        "follows_up": found.query.follows_up,
        "need": found.query.need,
        "similarity": found.similarity,
        "candidates": [
            _place(c)
            | {"score": c.score, "relevance": c.relevance}
            | (_fate(c, selection) if selection else {})
            for c in listed
        ],
    }


def _fate(candidate: Candidate, selection: Selection) -> dict[str, Any]:
    reason = selection.sent.get(candidate.row) or selection.left_out.get(candidate.row, "not among the best")
    return {"sent": candidate.row in selection.sent, "reason": reason}


def _place(candidate: Candidate) -> dict[str, Any]:
    return (
        {key: getattr(candidate.passage, key) for key in _PLACE}
        | {"collection": candidate.collection}
        | _currency(candidate)
    )


def _currency(candidate: Candidate) -> dict[str, Any]:
    return {"date": candidate.date, "superseded": candidate.superseded}


def _url(candidate: Candidate, pipeline: Pipeline) -> str | None:
    passage = candidate.passage
    if isinstance(own := passage.metadata.get("url"), str) and own:
        return own
    if not (settings := pipeline.collections.get(candidate.collection)) or not settings.url_template:
        return None
    stem = passage.doc_id.removesuffix(PurePosixPath(passage.doc_id).suffix)
    return settings.url_template.format(
        doc_id=quote(passage.doc_id), stem=quote(stem), page=passage.page or 1
    )

"""What the client returns. Fields that a newer server adds are kept."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class _Result(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)


class Source(_Result):
    # The source's number, which citations use. The best source is 1.
    n: int
    doc_id: str
    title: str
    heading: str
    # The document's extracted text from `start` to `end`.
    text: str
    start: int
    end: int
    page: int | None
    score: float
    metadata: dict[str, Any]
    # From the document's `url` metadata, or the collection's `url_template`.
    url: str | None = None
    # ISO 8601: a day, a month or a year.
    date: str | None = None
    # Whether a newer version stands in for its document.
    superseded: bool = False
    # Only for a table's result, whose `text` is no part of the document: the query in words.
    query: str | None = None


class Citation(_Result):
    """Ties the answer's characters from `start` to `end` to sources."""

    start: int
    end: int
    sources: list[int]
    method: str


class Details(_Result):
    request_id: str
    collection: str | None
    release: str | None
    # stop, length, timeout, cancelled or no_answer.
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    citations: list[Citation]
    timings_ms: dict[str, float]
    # Each further search, list or table query, with its `tool`, `query`, results and `ms`.
    steps: list[dict[str, Any]] = Field(default_factory=list)
    # Says why these results may be worse than usual, if there is a reason.
    warning: str | None = None
    # `high`, or `low` where a check was not passed. A search has none.
    confidence: str | None = None
    # The start and end of each statement in the response that the sources do not support.
    unsupported: list[tuple[int, int]] = Field(default_factory=list)
    # The checks' `verdict`, and their odds of `coverage` and `support`.
    checks: dict[str, Any] | None = None
    # On a refusal, up to three nearby documents, each with `doc_id`, `title` and `url`.
    closest: list[dict[str, Any]] = Field(default_factory=list)
    # Only with the `explain` option.
    explain: dict[str, Any] | None = None


class SearchResult(_Result):
    sources: list[Source]
    details: Details


class Answer(_Result):
    response: str
    sources: list[Source]
    details: Details

    @property
    def steps(self) -> list[dict[str, Any]]:
        return self.details.steps


class Chunk(_Result):
    """A piece of a stream. The first has the sources, and the last has the details."""

    # Only with the `progress` option. Such chunks come before the sources.
    step: dict[str, Any] | None = None
    response: str = ""
    sources: list[Source] | None = None
    details: Details | None = None


class Document(_Result):
    id: str
    title: str
    metadata: dict[str, Any]
    passages: int
    # False if `triton-rag index` brought it in. Then it cannot be changed or downloaded through the API.
    uploaded: bool
    # The extracted text, in which a source's `start` and `end` count. A list leaves it out.
    text: str | None = None


class PutResult(_Result):
    collection: str
    # The ids that were stored. A JSON Lines file gives one for each record.
    documents: list[str]
    # The records of an earlier JSON Lines file that this one lacks.
    removed: list[str]
    # What was left out of a document that could otherwise be read.
    warnings: list[str]

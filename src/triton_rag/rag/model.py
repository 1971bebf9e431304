"""What the steps from a question to a prompt take and give. All of it travels between them as JSON."""

from typing import Any, Literal

import msgspec

from triton_rag.protocol.options import Effort
from triton_rag.search.tables.model import TableRef
from triton_rag.text.paths import path_words
from triton_rag.text.words import spelt_apart
from triton_rag.types import Passage, searchable_text

Need = Literal["fact", "section", "comparison", "summary"]
ExcerptReason = Literal["summary", "named file", "filtered to one document", "the only document", "newest"]
Tool = Literal["search", "list", "table"]
# In place of a target's number, for a look-alike of the documents that were asked about.
PASSED_OVER = -1
# The gap of a table that goes on in other files, such as one for each month.
OTHER_PERIODS = "Left out: the files of other periods."


class Message(msgspec.Struct, frozen=True):
    role: Literal["user", "assistant"]
    content: str


class Question(msgspec.Struct, kw_only=True):
    text: str
    history: list[Message] = []
    # The history's system messages.
    instructions: str = ""
    collection: str | None = None
    # Several collections to search as one, in place of `collection`. The first one's settings apply.
    collections: list[str] = []
    filter: dict[str, Any] = {}
    # The caller's groups. A document that names groups is shown only to those. None sees all.
    groups: list[str] | None = []
    max_passages: int | None = None
    explain: bool = False
    # None is the pipeline's `context.effort`.
    effort: Effort | None = None
    # The LLM's wordings of the question, with `retrieval.rewrite`.
    rewrites: list[str] = []
    # The LLM's English for a question in a language that the models cannot read.
    translation: str = ""
    # The further searches that the LLM has written so far.
    searches: list[str] = []
    # By `time.monotonic()`. Only the retriever is told it.
    deadline: float | None = None

    @property
    def english(self) -> str:
        return self.translation or self.text

    @property
    def with_further(self) -> list["Question"]:
        """The question, then each further search, which keeps the caller's collections, filter and groups."""
        bare: dict[str, Any] = {"history": [], "rewrites": [], "translation": "", "searches": []}
        return [self, *(msgspec.structs.replace(self, text=text, **bare) for text in self.searches)]

    @property
    def asked_collections(self) -> list[str | None]:
        """The collections to search, each once. None stands for the default one."""
        return [*dict.fromkeys(self.collections)] or [self.collection]


class Query(msgspec.Struct, kw_only=True):
    """How a question was understood."""

    # The question, with its spelling corrected and its abbreviations spelled out.
    text: str
    # The earlier turns that it may refer to.
    earlier: str = ""
    # Other wordings: the subject of a summary, and what the LLM wrote.
    rewrites: list[str] = []
    # Whether it means the subject of the earlier turns. That is known only once it has been searched.
    follows_up: bool = False
    need: Need = "fact"
    # Each word or phrase that was corrected or spelled out, and what it became.
    changes: dict[str, str] = {}

    @property
    def subject(self) -> str:
        return self.rewrites[0] if self.need == "summary" and self.rewrites else self.text

    @property
    def texts(self) -> list[str]:
        """The texts to search for: the question alone, after the earlier turns, and as the LLM worded it."""
        return [self.text, *([f"{self.earlier} {self.text}"] if self.earlier else []), *self.rewrites]


class Candidate(msgspec.Struct, kw_only=True):
    passage: Passage
    # Orders the candidates, and is what `sources` shows.
    score: float
    # The reranker's logit, which unlike `score` compares across questions. None if it was not reranked.
    relevance: float | None = None
    # The passage's place in the release. Neighbours in a document have consecutive rows.
    row: int = -1
    # The question's terms that the passage holds.
    terms: list[str] = []
    collection: str = ""
    # ISO 8601.
    date: str | None = None
    superseded: bool = False
    # The row of the current passage that stands in for it, unless the question is about the past.
    successor: int | None = None
    # Whether its document has such a successor, and the question names nothing that only the old one has.
    is_needless: bool = False
    # The logits that it loses for being in an old version, or in a look-alike of what was asked for.
    handicap: float = 0.0
    # Which of the question's targets it was found in, if the question chose among documents.
    target: int | None = None
    # What the question called its document, if only the first page says so.
    called: str = ""
    # For a table of figures: the share of its best row's label that the question has, and that row in words.
    row_match: float | None = None
    row_sentence: str = ""
    # For the result of a table query, which is no part of the document's text: that query in words.
    query: str = ""

    @property
    def standing(self) -> float | None:
        return None if self.relevance is None else self.relevance - self.handicap

    @property
    def document(self) -> tuple[str, str]:
        """Tells documents apart, since two collections may use the same id."""
        return self.collection, self.passage.doc_id

    @property
    def searchable(self) -> str:
        passage = self.passage
        text = searchable_text(passage.title, passage.heading, passage.text)
        return f"{path_words(passage.doc_id)}\n{text}".lstrip()


class Step(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A further search, list or table query, as the caller and the audit log are told of it."""

    tool: Tool
    query: str
    # For a list: how many documents mention the phrase.
    total: int | None = None
    # For a table: its document, and how many rows matched.
    doc_id: str | None = None
    collection: str | None = None
    rows: int | None = None
    # The `collection` and `doc_id` of each document that a search or a list brought back.
    documents: list[dict[str, str]] = []
    ms: float | None = None


class FoundTable(msgspec.Struct):
    ref: TableRef
    found_by: Candidate

    @property
    def title(self) -> str:
        return spelt_apart(f"{path_words(self.ref.doc_id)} {self.ref.name} {self.found_by.passage.title}")

    @property
    def headers(self) -> str:
        return spelt_apart(" ".join(column.name for column in self.ref.columns))

    def holds(self, candidate: Candidate) -> bool:
        passage, ref = candidate.passage, self.ref
        is_inside = passage.start < ref.end and ref.start < passage.end
        return is_inside and candidate.document == self.found_by.document


class Listing(msgspec.Struct):
    """The documents that mention a phrase."""

    phrase: str
    total: int
    # One from each of the first documents.
    passages: list[Candidate]
    # If time ran out, there may be more than `total`.
    is_whole: bool
    ms: float = 0.0


class Excerpt(msgspec.Struct, kw_only=True):
    """A document, or a part of one, that the question asks for as a whole."""

    reason: ExcerptReason
    # In the order in which they deserve room. Any start of this list is spread over the whole part.
    rows: list[int]
    # How many passages the whole part has.
    size: int


class Retrieved(msgspec.Struct, kw_only=True):
    collection: str
    release: str
    # Best first.
    candidates: list[Candidate]
    query: Query = msgspec.field(default_factory=lambda: Query(text=""))
    # What the candidates that have a `target` were searched by.
    within: Query | None = None
    # The stems of the question's own words.
    terms: list[str] = []
    # The cosine between the question and its nearest passage.
    similarity: float = 1.0
    # The hits of the second search.
    linked: list[Candidate] = []
    excerpts: list[Excerpt] = []
    # The passages of the excerpts, and those around the candidates. Only the retriever can read a release,
    # so it fetches every passage that may turn out to be needed.
    nearby: list[Candidate] = []
    # What each of the question's further searches found, in the same release.
    further: list["Retrieved"] = []
    # The tables of the leading documents, and the list if one was asked for.
    tables: list[FoundTable] = []
    listing: Listing | None = None
    # For the caller: why these results may be worse than usual.
    warning: str | None = None

    @property
    def targets(self) -> int:
        return len({candidate.target for candidate in self.candidates} - {None, PASSED_OVER})

    def by_row(self) -> dict[int, Candidate]:
        searches = (*self.further, self)
        return {c.row: c for each in searches for c in (*each.nearby, *each.linked, *each.candidates)}

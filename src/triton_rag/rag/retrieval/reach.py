"""What one request may see of its collections' releases, as one range of rows."""

import copy
import heapq
import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from triton_rag.models.calibration import Calibration
from triton_rag.rag.model import Candidate, Question
from triton_rag.rag.retrieval.mentions import Mentions, find_mentions
from triton_rag.search.cards import Card, read_card
from triton_rag.search.phrase import Phrase
from triton_rag.search.tables.model import TableRef
from triton_rag.store.arrays import Vectors
from triton_rag.store.outline import Entry
from triton_rag.text.paths import is_path
from triton_rag.text.periods import Period
from triton_rag.types import Hit

# Importing it loads FAISS, which only one of Triton's steps needs.
if TYPE_CHECKING:
    from triton_rag.search.release import Release

_ROWS_BETWEEN_RELEASES = 1 << 40
# Tantivy and FAISS both release the GIL, so keywords are searched beside the vectors and beside each other.
_KEYWORD_THREADS = ThreadPoolExecutor(4, "keywords")
_MEMBERS_READ = 16
_T = TypeVar("_T")


class _Part(NamedTuple):
    release: "Release"
    # None is every row.
    allowed: NDArray[np.bool_] | None
    # What is added to the release's own row numbers.
    offset: int


class Document(NamedTuple):
    rows: range
    card: Card


class Reach:
    """Every search for a request goes through here, so none can find what its filter or groups hide.

    Access is by document, so the rows around a row that was found are within reach too.
    """

    def __init__(self, releases: Sequence["Release"], question: Question, calibration: Calibration) -> None:
        # Every similarity that leaves here is on the reference encoder's scale.
        self._calibration = calibration
        self._parts = [
            _Part(release, release.allowed_rows(question.filter, question.groups), n * _ROWS_BETWEEN_RELEASES)
            for n, release in enumerate(releases)
        ]
        self.collections = [release.collection for release in releases]
        self.release_id, self.terms = releases[0].id, releases[0].terms
        self.is_filtered, self._groups = bool(question.filter), question.groups
        self.is_narrowed = False
        self._series: dict[tuple[object, ...], list[Document]] = {}
        self._cards: dict[tuple[str, str], Card] = {}

    def narrowed(self, documents: Iterable[range]) -> "Reach":
        """Returns the reach within these documents."""
        masks = [np.zeros(part.release.rows, np.bool_) for part in self._parts]
        for rows in documents:
            _, allowed, offset = self._part_of(rows.start)
            own = slice(rows.start - offset, rows.stop - offset)
            masks[rows.start // _ROWS_BETWEEN_RELEASES][own] = True if allowed is None else allowed[own]
        narrow = copy.copy(self)
        narrow._parts = [part._replace(allowed=mask) for part, mask in zip(self._parts, masks, strict=True)]
        narrow.is_narrowed = True
        return narrow

    def card(self, candidate: Candidate) -> Card:
        if (key := candidate.document) not in self._cards:
            # Only a file has a first page to read.
            is_file = is_path(candidate.passage.doc_id)
            self._cards[key] = (
                self.document(candidate.row).card if is_file else read_card([candidate.passage])
            )
        return self._cards[key]

    def document(self, row: int) -> Document:
        release, _, offset = self._part_of(row)
        rows = release.outline.document_rows(row - offset)
        return Document(_shifted(rows, offset), release.card(rows))

    def tables(self, candidate: Candidate) -> list[TableRef]:
        """Returns the tables of a candidate's document, its own first."""
        release, _, offset = self._part_of(candidate.row)
        return release.tables(candidate.row - offset) if self.allows(candidate.row) else []

    def tables_with(self, word_start: str) -> list[int]:
        return [
            row + part.offset
            for part in self._parts
            for row in part.release.tables_with(word_start, part.allowed)
        ]

    def series(self, of: Candidate, periods: Sequence[Period] = (), filtered: bool = True) -> list[Document]:
        """Returns the newest documents of a candidate's series, and some of these periods.

        One that the filter leaves out may still supersede another. One that the groups hide never does.
        """
        release, allowed, offset = self._part_of(of.row)
        keys = self.card(of).series
        if (known := (offset, *keys, *periods, filtered or not self.is_filtered)) not in self._series:
            allowed = allowed if known[-1] else release.allowed_rows({}, self._groups)
            rows: list[int] = []
            for key in keys:
                rows += itertools.islice(release.series(key, allowed), _MEMBERS_READ)
                rows += evenly(list(release.series(key, allowed, periods)), _MEMBERS_READ) if periods else []
            self._series[known] = [self.document(row + offset) for row in dict.fromkeys(rows)]
        return self._series[known] or [self.document(of.row)]

    def by_vectors(self, vectors: Vectors, count: int) -> list[list[Hit]]:
        found = [part.release.search_vectors(vectors, count, part.allowed) for part in self._parts]
        weights = [1.0] * len(self._parts)
        merged = (self._merged(rankings, weights, count) for rankings in zip(*found, strict=True))
        return [self._calibrated([hit.row for hit in hits], [hit.score for hit in hits]) for hits in merged]

    def _calibrated(self, rows: Sequence[int], similarities: ArrayLike) -> list[Hit]:
        return list(map(Hit, rows, self._calibration(similarities).tolist()))

    def by_keywords(self, text: str, count: int, max_matches: int | None = None) -> list[Hit]:
        rankings = [
            part.release.search_keywords(text, count, part.allowed, max_matches) for part in self._parts
        ]
        # BM25 weighs a rare word at about log(passages), which would bury a small collection's hits.
        weights = [1 / math.log(part.release.manifest.passages + 2) for part in self._parts]
        return self._merged(rankings, weights, count)

    def by_keywords_of_each(
        self, texts: Iterable[str], count: int, max_matches: int | None = None
    ) -> Iterator[list[Hit]]:
        """Starts a search for each text at once. Reading a result waits for it."""
        return _KEYWORD_THREADS.map(lambda text: self.by_keywords(text, count, max_matches), texts)

    def by_similar_words(self, word: str, edits: int, count: int) -> list[Hit]:
        return [
            Hit(row + offset, score)
            for release, allowed, offset in self._parts
            for row, score in release.search_similar_words(word, edits, count, allowed)
        ]

    def mentioning(self, phrase: str, limit: int, seconds: float) -> Mentions:
        """Counts the documents whose text or title has the phrase. Those with the most mentions are first."""
        wanted, deadline = Phrase(phrase), time.monotonic() + seconds
        results = [find_mentions(release, allowed, wanted, deadline) for release, allowed, _ in self._parts]
        found = [
            (-count, name, row + part.offset)
            for part, (documents, _) in zip(self._parts, results, strict=True)
            for count, name, row in documents
        ]
        first = self.read(Hit(row, -count) for count, _, row in heapq.nsmallest(limit, found))
        return Mentions(len(found), first, all(is_whole for _, is_whole in results))

    def within(self, rows: range, vector: Vectors, count: int) -> list[Hit]:
        """Returns the nearest passages of one document, if it is within reach."""
        release, _, offset = self._part_of(rows.start)
        similarities = release.vectors(_shifted(rows, -offset)) @ vector
        nearest = [i for i in np.argsort(-similarities)[:count] if self.allows(rows[i])]
        return self._calibrated([rows[i] for i in nearest], similarities[nearest])

    def vector(self, row: int) -> Vectors:
        release, _, offset = self._part_of(row)
        return release.vectors([row - offset])[0]

    def allows(self, row: int) -> bool:
        """Within a document that is in reach, this is false only for a quotation of another e-mail."""
        _, allowed, offset = self._part_of(row)
        return allowed is None or bool(allowed[row - offset])

    def files_ending_in(self, ending: str) -> list[tuple[str, range]]:
        found = [
            (name, _shifted(rows, offset))
            for release, _, offset in self._parts
            for name, rows in release.outline.files_ending_in(ending).items()
        ]
        return [(name, rows) for name, rows in found if any(map(self.allows, rows))]

    def only_document(self) -> range | None:
        """Returns the rows of the document within reach, if there is just one."""
        documents = set()
        for release, allowed, offset in self._parts:
            rows = range(release.manifest.passages) if allowed is None else np.flatnonzero(allowed)
            documents |= {self.document_rows(int(row) + offset) for row in (*rows[:1], *rows[-1:])}
        return documents.pop() if len(documents) == 1 else None

    def read(self, hits: Iterable[Hit]) -> list[Candidate]:
        scores = dict(hits)
        return [
            Candidate(
                passage=passage,
                score=float(scores[row + offset]),
                row=row + offset,
                collection=release.collection,
            )
            for (release, _, offset), rows in self._by_part(scores)
            for row, passage in zip(rows, release.passages(rows), strict=True)
        ]

    def terms_held(self, rows: Iterable[int], terms: Sequence[str]) -> list[list[str]]:
        """Returns those of the terms that each row's title, heading or text holds."""
        return [held for part, own in self._by_part(rows) for held in part.release.terms_held(own, terms)]

    def document_rows(self, row: int) -> range:
        release, _, offset = self._part_of(row)
        return _shifted(release.outline.document_rows(row - offset), offset)

    def document_name(self, row: int) -> tuple[str, str]:
        release, _, offset = self._part_of(row)
        return release.outline.document_name(row - offset)

    def entries(self, rows: range) -> list[Entry]:
        release, _, offset = self._part_of(rows.start)
        entries = release.outline.entries(_shifted(rows, -offset))
        return [entry._replace(row=entry.row + offset) for entry in entries] if offset else entries

    def block_start(self, row: int) -> int:
        release, _, offset = self._part_of(row)
        return release.outline.block_start(row - offset) + offset

    def _part_of(self, row: int) -> _Part:
        return self._parts[row // _ROWS_BETWEEN_RELEASES]

    def _by_part(self, rows: Iterable[int]) -> Iterator[tuple[_Part, list[int]]]:
        """Yields each run of rows that lie in one part, by its release's own numbers."""
        for number, run in itertools.groupby(rows, key=lambda row: row // _ROWS_BETWEEN_RELEASES):
            yield self._parts[number], [row - self._parts[number].offset for row in run]

    def _merged(self, rankings: Sequence[list[Hit]], weights: Sequence[float], count: int) -> list[Hit]:
        """Returns the best hits of the parts' rankings."""
        if len(rankings) == 1:
            return rankings[0]
        hits = (
            Hit(row + part.offset, score * weight)
            for part, weight, ranking in zip(self._parts, weights, rankings, strict=True)
            for row, score in ranking
        )
        return heapq.nlargest(count, hits, key=lambda hit: hit.score)


def evenly(items: Sequence[_T], count: int) -> list[_T]:
    """Returns up to this many, with the first and the last among them."""
    return [items[n] for n in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def _shifted(rows: range, by: int) -> range:
    return range(rows.start + by, rows.stop + by)

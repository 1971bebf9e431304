"""Finds each question's candidates: FAISS and BM25, fused."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from triton_rag.index.storage.arrays import Vectors
from triton_rag.rag.model import Candidate, Question, Retrieved
from triton_rag.rag.question.followups import search_texts
from triton_rag.rag.retrieval.fusion import fuse, rescale
from triton_rag.settings.pipeline import Pipeline
from triton_rag.types import Hit

# Importing it loads FAISS, which only one of Triton's steps needs.
if TYPE_CHECKING:
    from triton_rag.index.release import Release

# Hits taken from each index. It is fixed, so that asking for more passages does not reorder the first.
_DEPTH = 100
# Tantivy and FAISS both release the GIL, so keywords are searched beside the vectors and beside each other.
_KEYWORD_THREADS = 4


# From a collection's name to its release.
Releases = Callable[[str | None], "Release"]


class _Scope(NamedTuple):
    """Questions with equal scopes share one FAISS search."""

    collection: str | None
    restrictions: bytes
    depth: int


class Retriever:
    def __init__(self, pipeline: Pipeline) -> None:
        self._settings = pipeline.retrieval
        reranked = pipeline.reranker.candidates if pipeline.reranker.enabled else 0
        # Twice the context, since some candidates may prove to be duplicates.
        self._least_candidates = max(reranked, 2 * pipeline.context.max_passages)
        self._keyword_threads = ThreadPoolExecutor(_KEYWORD_THREADS, "keywords")

    def retrieve(
        self, releases: Releases, questions: Sequence[Question], vectors: Sequence[Vectors]
    ) -> list[Retrieved]:
        """`vectors[i]` has a row for each of the question's `search_texts`, and may be padded with more."""
        scopes: defaultdict[_Scope, list[int]] = defaultdict(list)
        for position, question in enumerate(questions):
            restrictions = msgspec.json.encode([question.filter, question.groups], order="sorted")
            depth = max(_DEPTH, self._wanted(question))
            scopes[_Scope(question.collection, restrictions, depth)].append(position)

        results: dict[int, Retrieved] = {}
        for scope, positions in scopes.items():
            asked, encoded = [questions[i] for i in positions], [vectors[i] for i in positions]
            found = self._search(releases(scope.collection), asked, encoded, scope)
            results.update(zip(positions, found, strict=True))
        return [results[position] for position in range(len(questions))]

    def _wanted(self, question: Question) -> int:
        return max(question.max_passages or 0, self._least_candidates)

    def _search(
        self, release: "Release", questions: list[Question], vectors: list[Vectors], scope: _Scope
    ) -> list[Retrieved]:
        allowed = release.allowed_rows(questions[0].filter, questions[0].groups)
        keyword_weight = self._settings.keyword_weight if self._settings.hybrid else 0.0
        searched = [search_texts(question, self._settings) for question in questions]
        by_keywords = self._keyword_threads.map(
            lambda text: release.search_keywords(text, scope.depth, allowed),
            [text for texts in searched for text in texts if keyword_weight],
        )
        unpadded = [rows[: len(texts)] for rows, texts in zip(vectors, searched, strict=True)]
        dense = iter(release.search_vectors(np.concatenate(unpadded), scope.depth, allowed))
        results = []
        for question, texts in zip(questions, searched, strict=True):
            rankings = []
            for _ in texts:
                rankings.append(((1 - keyword_weight) / len(texts), rescale(next(dense))))
                if keyword_weight:
                    hits = next(by_keywords)
                    # A short list holds every match, so the passages below it truly score 0.
                    floor = 0.0 if len(hits) < scope.depth else None
                    rankings.append((keyword_weight / len(texts), rescale(hits, floor)))
            results.append(_with_passages(release, fuse(rankings, self._wanted(question))))
        return results


def _with_passages(release: "Release", hits: list[Hit]) -> Retrieved:
    passages = release.passages([hit.row for hit in hits])
    candidates = [
        Candidate(passage=passage, score=float(hit.score))
        for passage, hit in zip(passages, hits, strict=True)
    ]
    return Retrieved(collection=release.collection, release=release.id, candidates=candidates)

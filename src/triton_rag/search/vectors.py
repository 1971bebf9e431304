"""Inner-product search. An index proposes rows, and the stored vectors decide their scores.

An index never sees the filter. GPU indexes ignore FAISS's selectors, and under one a CPU index quietly
misses the best rows when the allowed ones lie far from the query. So an index is asked for a wide
neighbourhood, and if too few allowed rows are in it, all allowed rows are scanned.
"""

import math
from typing import Any, Protocol

import faiss
import numpy as np
from numpy.typing import NDArray

from triton_rag.store.arrays import Vectors
from triton_rag.store.manifest import Tuning
from triton_rag.types import Hit

Rows = NDArray[np.int64]

# Scanning this many allowed rows takes about as long as a wide search of an index.
SCAN_UP_TO = 50_000
# Compression blurs the order a little, so more rows are scored than are wanted.
OVERSAMPLING = 2


class Proposer(Protocol):
    def propose(self, queries: Vectors, k: int, effort_factor: float) -> Rows:
        """Returns up to k nearby rows for each query, best first, padded with -1."""


class CpuProposer:
    def __init__(self, index: Any, tuning: Tuning) -> None:
        self._index, self._tuning = index, tuning

    def propose(self, queries: Vectors, k: int, effort_factor: float) -> Rows:
        effort = math.ceil(self._tuning.effort * effort_factor)
        if self._tuning.kind == "ivf":
            parameters = faiss.SearchParametersIVF(nprobe=min(effort, self._index.nlist))
        else:
            parameters = faiss.SearchParametersHNSW(efSearch=max(effort, k))
        return self._index.search(queries, k, params=parameters)[1]


class VectorSearch:
    """Finds the nearest rows to each query. Without a proposer, it scans every vector."""

    def __init__(self, vectors: Vectors, proposer: Proposer | None) -> None:
        self._vectors, self._proposer = vectors, proposer

    def search(self, queries: Vectors, k: int, allowed: NDArray[np.bool_] | None) -> list[list[Hit]]:
        queries = np.ascontiguousarray(queries, np.float32)
        if queries.shape[1:] != self._vectors.shape[1:]:
            raise ValueError(f"queries of shape {queries.shape} do not fit vectors of {self._vectors.shape}")
        total = len(self._vectors)
        count = total if allowed is None else int(np.count_nonzero(allowed))
        k = min(k, count)
        if k <= 0 or not len(queries):
            return [[] for _ in queries]
        if self._proposer is None or (allowed is not None and count <= SCAN_UP_TO):
            return self._scan(queries, k, allowed)
        rarity = total / count
        width = min(total, math.ceil(k * OVERSAMPLING * rarity))
        proposed = self._proposer.propose(queries, width, math.sqrt(rarity))
        results = [self._best(query, rows, k, allowed) for query, rows in zip(queries, proposed, strict=True)]
        if short := [position for position, hits in enumerate(results) if len(hits) < k]:
            for position, hits in zip(short, self._scan(queries[short], k, allowed), strict=True):
                results[position] = hits
        return results

    def _scan(self, queries: Vectors, k: int, allowed: NDArray[np.bool_] | None) -> list[list[Hit]]:
        found = self._nearest(queries, k, allowed)
        return [self._best(query, rows, k, allowed) for query, rows in zip(queries, found, strict=True)]

    def _nearest(self, queries: Vectors, k: int, allowed: NDArray[np.bool_] | None) -> Rows:
        """Returns rows for each query, among which are its k nearest allowed ones."""
        scores, found = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), np.int64)
        # FAISS holds a raw pointer to the rows, so this variable keeps them alive until the scan ends.
        rows = None if allowed is None else np.flatnonzero(allowed)
        selector = None if rows is None else faiss.IDSelectorArray(len(rows), faiss.swig_ptr(rows))
        faiss.knn_inner_product(
            faiss.swig_ptr(queries),
            faiss.swig_ptr(self._vectors),
            queries.shape[1],
            len(queries),
            len(self._vectors),
            k,
            faiss.swig_ptr(scores),
            faiss.swig_ptr(found),
            selector,
        )
        return found

    def _best(self, query: Vectors, rows: Rows, k: int, allowed: NDArray[np.bool_] | None) -> list[Hit]:
        rows = rows[rows >= 0]
        if allowed is not None:
            rows = rows[allowed[rows]][: k * OVERSAMPLING]
        scores = np.einsum("rd,d->r", self._vectors[rows], query)
        order = np.lexsort((rows, -scores))[:k]
        return list(map(Hit, rows[order].tolist(), scores[order].tolist()))

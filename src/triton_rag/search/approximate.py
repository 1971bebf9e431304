"""Chooses, builds and tunes a segment's FAISS index."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from triton_rag.errors import RagError
from triton_rag.search.vectors import CpuProposer, Rows, VectorSearch
from triton_rag.settings.index import IndexSettings
from triton_rag.store.arrays import Vectors
from triton_rag.store.manifest import Kind, Tuning
from triton_rag.types import Hit

FLAT_UP_TO = 100_000
HNSW_UP_TO = 300_000
GPU_FLAT_UP_TO = 4_000_000

_FILE = "index.faiss"
_BLOCK = 16_384
_SAMPLES_FOR_A_LIST = 40
_TUNING_QUERIES = 300
_RECALL_AT = 10
# The most lists that FAISS probes on a GPU.
_MAX_EFFORT = 2048


def choose_kind(settings: IndexSettings, passages: int) -> Kind:
    if settings.kind != "auto":
        return settings.kind
    if passages <= (GPU_FLAT_UP_TO if settings.gpus else FLAT_UP_TO):
        return "flat"
    return "hnsw" if passages <= HNSW_UP_TO and not settings.gpus else "ivf"


def write_index(
    folder: Path, vectors: Vectors, kind: Kind, min_recall: float, advance: Callable[[int], None]
) -> Tuning:
    """Builds, tunes and writes the index. A flat index is just the stored vectors, so it has no file."""
    if kind == "flat" or not len(vectors):
        advance(len(vectors))
        return Tuning("flat")
    # A passage that was not embedded has zeros, which would clog a list or a graph.
    rows = np.flatnonzero(vectors.any(axis=1))
    advance(len(vectors) - len(rows))
    index = _trained(vectors, rows, kind)
    for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
        index.add_with_ids(vectors[block], block)
        advance(len(block))
    tuning = _tune(index, vectors, _sample(rows, _TUNING_QUERIES, seed=1), kind, min_recall)
    # We write through Python, because FAISS's own writer only prints an error that occurs on closing.
    with (folder / _FILE).open("wb") as stream:
        try:
            faiss.write_index(index, faiss.PyCallbackIOWriter(stream.write))
        except RuntimeError:
            raise OSError(f"FAISS could not write {_FILE}") from None
    return tuning


def read_index(folder: Path) -> Any:
    with (folder / _FILE).open("rb") as stream:
        return faiss.read_index(faiss.PyCallbackIOReader(stream.read))


def recall(found: list[list[Hit]], exact: list[list[Hit]]) -> float:
    """Returns the share of the exact results that were found.

    It compares scores and not rows, since any of several equal vectors is a right answer.
    """
    right = sum(
        hit.score >= best[-1].score - 1e-6 for hits, best in zip(found, exact, strict=True) for hit in hits
    )
    return right / sum(map(len, exact))


def _trained(vectors: Vectors, rows: Rows, kind: Kind) -> Any:
    count, dimensions = len(rows), vectors.shape[1]
    lists = max(1, min(2 * math.isqrt(count), count // _SAMPLES_FOR_A_LIST))
    recipe = f"IVF{lists},SQ8" if kind == "ivf" else "IDMap,HNSW32,SQ8"
    index = faiss.index_factory(dimensions, recipe, faiss.METRIC_INNER_PRODUCT)
    if kind == "ivf":
        index.cp.min_points_per_centroid = 1  # Otherwise FAISS prints warnings for a tiny collection.
    index.train(vectors[_sample(rows, lists * _SAMPLES_FOR_A_LIST, seed=0)])
    return index


def _tune(index: Any, vectors: Vectors, rows: Rows, kind: Kind, min_recall: float) -> Tuning:
    """Raises the search effort until recall, for these rows as queries, reaches `min_recall`.

    It then raises it once more, because real questions are harder than the passages used as queries here.
    """

    def neighbours(proposer: CpuProposer | None) -> list[list[Hit]]:
        results = VectorSearch(vectors, proposer).search(vectors[rows], _RECALL_AT + 1, None)
        # A passage always finds itself, so that hit does not count.
        return [
            [hit for hit in hits if hit.row != row][:_RECALL_AT] or hits
            for row, hits in zip(rows, results, strict=True)
        ]

    exact = neighbours(None)

    def measured(effort: int) -> Tuning:
        found = neighbours(CpuProposer(index, Tuning(kind, effort)))
        return Tuning(kind, effort, round(recall(found, exact), 4))

    tuning = measured(4 if kind == "ivf" else 32)
    while tuning.recall < min_recall and tuning.effort < _MAX_EFFORT:
        tuning = measured(_raised(tuning.effort))
    if tuning.recall < min_recall:
        raise RagError(
            f"the {kind} index reaches a recall of only {tuning.recall} on these passages; "
            'set index.kind = "flat", or lower index.min_recall'
        )
    with_margin = measured(_raised(tuning.effort))
    return with_margin if with_margin.recall >= tuning.recall else tuning


def _raised(effort: int) -> int:
    return min(effort * 3 // 2, _MAX_EFFORT)


def _sample(rows: Rows, size: int, seed: int) -> Rows:
    return np.sort(np.random.default_rng(seed).choice(rows, min(size, len(rows)), replace=False))

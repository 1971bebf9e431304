"""Times one query on each kind of GPU index, for callers who may see less and less of it.

Usage: python -m benchmarks.filtered_gpu_search [PASSAGES]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.index_search import TOPICS, blocks_about, vectors_about
from triton_rag.search.approximate import write_index
from triton_rag.search.gpu import search_on_gpu
from triton_rag.search.vectors import VectorSearch

DEPTH, QUERIES = 100, 50
SHARES = (1, 0.5, 0.3, 0.2, 0.1, 0.05, 0.01, 0.001)


def measure(name: str, search: VectorSearch, count: int) -> None:
    generator = np.random.default_rng(0)
    queries = vectors_about(generator.integers(TOPICS, size=QUERIES), seed=1)
    for share in SHARES:
        allowed, times = None if share == 1 else generator.random(count) < share, []
        for query in queries:
            began = time.perf_counter()
            search.search(query[None], DEPTH, allowed)
            times.append(1000 * (time.perf_counter() - began))
        print(f"{name}, {share:.1%} allowed: p50 and p95, ms: {np.percentile(times, [50, 95]).round(2)}")


def main(count: int) -> None:
    vectors = np.concatenate(list(blocks_about(np.random.default_rng(1).integers(TOPICS, size=count))))
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("flat", "ivf"):
            tuning = write_index(Path(folder), vectors, kind, 0.95, lambda _: None)
            measure(kind, search_on_gpu("synthetic", Path(folder), tuning, vectors, gpu=0), count)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)

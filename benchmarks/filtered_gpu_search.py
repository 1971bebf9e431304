"""Times one query on a flat GPU index, for callers who may see less and less of it.

Usage: python -m benchmarks.filtered_gpu_search [PASSAGES]
"""

import sys
import time

import numpy as np

from triton_rag.index.search.gpu import GpuScan

DIMENSIONS, DEPTH, QUERIES = 384, 100, 50
SHARES = (1, 0.5, 0.2, 0.1, 0.05, 0.01, 0.001)


def main(count: int) -> None:
    generator = np.random.default_rng(0)
    vectors = generator.random((count, DIMENSIONS), np.float32) - 0.5
    search = GpuScan(vectors, gpu=0)
    for share in SHARES:
        allowed, times = None if share == 1 else generator.random(count) < share, []
        for query in vectors[:QUERIES]:
            began = time.perf_counter()
            search.search(query[None], DEPTH, allowed)
            times.append(1000 * (time.perf_counter() - began))
        print(f"{share:.1%} allowed: p50 {np.median(times):.2f} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)

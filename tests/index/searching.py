"""What the CPU and the GPU tests share. It needs no encoder."""

import numpy as np

from triton_rag.search.approximate import recall
from triton_rag.types import Hit


def clustered(count, seed, dimensions=32):
    """Unit vectors, and the cluster of each. Every seed has the same centres."""
    centres = np.random.default_rng(0).standard_normal((20, dimensions))
    generator = np.random.default_rng(seed)
    clusters = generator.integers(len(centres), size=count)
    vectors = centres[clusters] + generator.standard_normal((count, dimensions))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32), clusters


def check_search(search, vectors, clusters, least_recall):
    """Compares `search(queries, k, allowed)` with NumPy, under wide, narrow and far-off filters."""
    queries, query_clusters = clustered(400, seed=9)
    queries = queries[query_clusters < 4]
    rows = np.arange(len(vectors))
    for allowed in (None, rows % 2 == 0, rows % 10 == 0, clusters >= 10, clusters == 19, rows == 7, rows < 0):
        scores = queries @ vectors.T
        if allowed is not None:
            scores[:, ~allowed] = -np.inf
        k = min(10, int(np.isfinite(scores[0]).sum()))
        found = search(queries, 10, allowed)
        for hits, row_scores in zip(found, scores, strict=True):
            assert len({hit.row for hit in hits}) == len(hits) == k
            assert hits == sorted(hits, key=lambda hit: -hit.score)
            np.testing.assert_allclose([h.score for h in hits], row_scores[[h.row for h in hits]], atol=1e-5)
        if k:
            exact = [[Hit(row, each[row]) for row in np.argsort(-each)[:k]] for each in scores]
            assert recall(found, exact) >= least_recall
    # More than a GPU can select at once.
    assert len({hit.row for hit in search(queries[:1], 2500, None)[0]}) == 2500

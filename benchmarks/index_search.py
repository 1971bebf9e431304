"""Load time, search time and recall of a large release, on synthetic clustered vectors.

python -m benchmarks.index_search --passages 1000000
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tests.index.synthetic import passage, publish_synthetic
from triton_rag.ingest.progress import ProgressBars
from triton_rag.models.encoder import EncoderIdentity
from triton_rag.search.approximate import choose_kind, recall
from triton_rag.search.catalog import Catalog
from triton_rag.search.release import Release
from triton_rag.search.vectors import VectorSearch
from triton_rag.settings.index import IndexSettings
from triton_rag.store.arrays import Vectors, map_vectors
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.manifest import BuildInputs, Manifest

ENCODER = EncoderIdentity("synthetic", "0", 384)
FILTERS = {
    "none": {},
    "50% at random": {"shard": {"lt": 50}},
    "10% at random": {"shard": {"lt": 10}},
    "1% at random": {"shard": 0},
    "half of the topics": {"topic": {"lt": 1000}},
}

TOPICS = 2000
_LATENT_DIMENSIONS = 48
_PASSAGES_IN_A_DOCUMENT = 10
_QUERIES = 100


def vectors_about(topics: NDArray[np.int64], seed: int) -> Vectors:
    """Like real embeddings, these vary mostly in a few directions, and their clusters overlap."""
    fixed, generator = np.random.default_rng(0), np.random.default_rng(seed)
    centres = fixed.standard_normal((TOPICS, _LATENT_DIMENSIONS), np.float32)
    directions = fixed.standard_normal((_LATENT_DIMENSIONS, ENCODER.dimensions), np.float32)
    latent = centres[topics] + 0.8 * generator.standard_normal((len(topics), _LATENT_DIMENSIONS), np.float32)
    vectors = latent @ directions + generator.standard_normal((len(topics), ENCODER.dimensions), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def blocks_about(topics: NDArray[np.int64]) -> Iterator[Vectors]:
    for start in range(0, len(topics), 50_000):
        yield vectors_about(topics[start : start + 50_000], seed=start + 2)


def build(folder: CollectionFolder, count: int, settings: IndexSettings) -> Manifest:
    topics = np.random.default_rng(1).integers(TOPICS, size=count // _PASSAGES_IN_A_DOCUMENT)
    documents = (
        (
            [passage(str(n), f"A passage about topic{topic}.")] * _PASSAGES_IN_A_DOCUMENT,
            {"shard": n % 100, "topic": topic},
        )
        for n, topic in enumerate(topics.tolist())
    )
    inputs = BuildInputs((), "", choose_kind(settings, count), settings.min_recall)
    with ProgressBars(True) as stages:
        vectors = blocks_about(topics.repeat(_PASSAGES_IN_A_DOCUMENT))
        return publish_synthetic(folder, documents, vectors, ENCODER, inputs, stages)


def measure(release: Release, exact: VectorSearch) -> None:
    queries = vectors_about(np.random.default_rng(2).integers(TOPICS, size=_QUERIES), seed=1)
    print("| Filter | First use, ms | p50, ms | p95, ms | recall@10 | p50 for 100 hits, ms |")
    print("|---|---|---|---|---|---|")
    for name, wanted in FILTERS.items():
        started = time.perf_counter()
        allowed = release.allowed_rows(wanted, ())
        first_use = (time.perf_counter() - started) * 1000
        times: dict[int, list[float]] = {10: [], 100: []}
        for k, samples in times.items():
            for query in queries:
                started = time.perf_counter()
                hits = release.search_vectors(query[None], k, release.allowed_rows(wanted, ()))[0]
                release.passages(hit.row for hit in hits[:10])
                samples.append((time.perf_counter() - started) * 1000)
        quality = recall(release.search_vectors(queries, 10, allowed), exact.search(queries, 10, allowed))
        p50, p95 = np.percentile(times[10], [50, 95])
        wide = np.median(times[100])
        print(f"| {name} | {first_use:.1f} | {p50:.1f} | {p95:.1f} | {quality:.3f} | {wide:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=1_000_000)
    parser.add_argument("--gpu", type=int)
    arguments = parser.parse_args()
    settings = IndexSettings(gpus=() if arguments.gpu is None else (arguments.gpu,))
    with tempfile.TemporaryDirectory() as home:
        folder = CollectionFolder("default", Path(home))
        started = time.perf_counter()
        manifest = build(folder, arguments.passages, settings)
        built = time.perf_counter()
        release = Catalog(settings, ENCODER, arguments.gpu, home=Path(home)).get(None)
        loaded = time.perf_counter()
        print(f"{manifest.index}: built in {built - started:.0f} s, loaded in {loaded - built:.1f} s")
        print(f"{sum(file.stat().st_size for file in folder.path.rglob('*')) / 1e6:.0f} MB on disk")
        measure(
            release,
            VectorSearch(map_vectors(folder.path / manifest.segments[0].path, manifest.passages), None),
        )


if __name__ == "__main__":
    main()

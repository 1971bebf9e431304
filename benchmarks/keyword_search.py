"""Our tantivy index against bm25s: build time and memory, and search time under filters.

    uv pip install bm25s PyStemmer 'numpy<2'
    python benchmarks/keyword_search.py

Texts are synthetic, with Zipf-distributed words. Each library runs in a process of its own.
Times are CPU times.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice, product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from triton_rag.search.keywords import KeywordIndex, write_keyword_index

Mask = NDArray[np.bool_] | None
Search = Callable[[str, Mask], object]

_HITS = 100
_VOCABULARY = 100_000
# Stop words are the commonest words of real text, and neither library indexes them.
_COMMONEST_RANK = 30


def texts(count: int, words: int, seed: int) -> Iterator[str]:
    vocabulary = np.array(
        ["".join(w) for w in islice(product("bcdfghkmprtvz", repeat=5), _VOCABULARY)], object
    )
    generator = np.random.default_rng(seed)
    for start in range(0, count, 10_000):
        ranks = generator.uniform(
            np.log(_COMMONEST_RANK), np.log(_VOCABULARY), (min(10_000, count - start), words)
        )
        yield from map(" ".join, vocabulary[np.exp(ranks).astype(int)].tolist())


def masks(count: int) -> dict[str, Mask]:
    chance = np.random.default_rng(0).random(count)
    scattered = {f"{share:.1%} scattered": chance < share for share in (0.5, 0.05, 0.01, 0.001)}
    return {"no filter": None, **scattered, "1.0% in one run": np.arange(count) < count // 100}


def build_tantivy(corpus: Iterator[str], folder: Path) -> Search:
    index = KeywordIndex([write_keyword_index(folder, corpus)])
    return lambda text, mask: index.search(text, _HITS, mask)


def build_bm25s(corpus: Iterator[str], folder: Path) -> Search:
    import bm25s
    import Stemmer

    options = {"stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    index = bm25s.BM25()
    index.index(bm25s.tokenize(list(corpus), **options), show_progress=False)
    index.save(folder)
    return lambda text, mask: index.retrieve(
        bm25s.tokenize(text, **options), k=_HITS, weight_mask=mask, show_progress=False
    )


def measure(build: Callable[[Iterator[str], Path], Search], passages: int, words: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        search = build(texts(passages, words, seed=1), Path(folder))
        figures = {
            "build, s": time.process_time() - start,
            "peak memory, MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
            "disk, MB": sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6,
        }
        queries = list(texts(50, 6, seed=2))
        for name, mask in masks(passages).items():
            seconds = []
            for query in queries:
                start = time.process_time()
                search(query, mask)
                seconds.append(time.process_time() - start)
            figures[f"search p50, {name}, ms"] = 1000 * statistics.median(seconds)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--passages", type=int, default=1_000_000)
    parser.add_argument("--words", type=int, default=20, help="in each passage")
    arguments = parser.parse_args()
    results = []
    for build in (build_tantivy, build_bm25s):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results.append(pool.submit(measure, build, arguments.passages, arguments.words).result())
    print(f"{'':36}{'tantivy':>10}{'bm25s':>10}")
    for name in results[0]:
        print(f"{name:36}{results[0][name]:10.1f}{results[1][name]:10.1f}")


if __name__ == "__main__":
    main()

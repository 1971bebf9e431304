"""Times puts, and searches during puts, through the gateway of a real server with a large collection.

Usage: python -m benchmarks.index_writes FOLDER [--passages N] [--no-reranker] [--words N] [--seconds N]

The collection has synthetic vectors and short texts, and FOLDER keeps it for later runs. Each put is a new
text, which the real encoder embeds. The engine is scripted, and has no part in a search.
"""

import argparse
import asyncio
import json
import random
import shutil
import time
from itertools import count
from pathlib import Path

import aiohttp
import numpy as np

from benchmarks.index_corpus import sentences
from benchmarks.index_search import TOPICS, blocks_about
from tests.harness import Deployment, scripted_llm
from tests.index.synthetic import passage, publish_synthetic
from triton_rag.ingest.progress import ProgressBars
from triton_rag.models.encoder import load_encoder
from triton_rag.search.approximate import choose_kind
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.disk import link_or_copy, remove_tree
from triton_rag.store.manifest import BuildInputs

WRITES_A_SECOND, LONE_PUTS, IDS = 5, 40, 100
# A search starts this long after the last one has ended.
SEARCH_GAP_SECONDS = 0.05
_PASSAGES_IN_A_DOCUMENT = 10
_RARE_WORDS = 50_000


def some_text(chance: random.Random, words: int) -> str:
    return f"{sentences(chance, words)} See item{chance.randrange(_RARE_WORDS)}."


def build(home: Path, passages: int) -> None:
    chance, pipeline = random.Random(0), Pipeline()
    topics = np.random.default_rng(1).integers(TOPICS, size=passages // _PASSAGES_IN_A_DOCUMENT)
    documents = (
        ([passage(str(number), some_text(chance, 10)) for _ in range(_PASSAGES_IN_A_DOCUMENT)], {})
        for number in range(len(topics))
    )
    vectors = blocks_about(topics.repeat(_PASSAGES_IN_A_DOCUMENT))
    inputs = BuildInputs((), "", choose_kind(pipeline.index, passages), pipeline.index.min_recall)
    with ProgressBars(True) as stages:
        encoder = load_encoder(pipeline.encoder).identity
        publish_synthetic(CollectionFolder("default", home), documents, vectors, encoder, inputs, stages)


class Client:
    def __init__(self, session: aiohttp.ClientSession, words: int) -> None:
        self._session, self._words, self._chance, self._numbers = session, words, random.Random(1), count()

    async def put(self, check: bool = False) -> float:
        """After the first hundred, each put replaces an earlier one."""
        number, started = next(self._numbers), time.perf_counter()
        name, text = f"page{number % IDS}.txt", f"Ticket {number}. {some_text(self._chance, self._words)}"
        url, label = f"/v1/collections/default/documents/{name}", {"ticket": number}
        async with self._session.put(url, data=text.encode(), params={"metadata": json.dumps(label)}):
            seconds = time.perf_counter() - started
        if check and name not in await self._search("Ticket", filter=label):
            raise SystemExit(f"{name} was not found after its put")
        return seconds

    async def searches(self, seconds: float) -> list[float]:
        times, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            started = time.perf_counter()
            await self._search(some_text(self._chance, 10))
            times.append(time.perf_counter() - started)
            await asyncio.sleep(SEARCH_GAP_SECONDS)
        return times

    async def steady_puts(self, seconds: float) -> list[float]:
        """Each put starts on time, whether or not the last has ended."""

        async def put_at(delay: float) -> float:
            await asyncio.sleep(delay)
            return await self.put()

        return await asyncio.gather(
            *(put_at(n / WRITES_A_SECOND) for n in range(int(seconds * WRITES_A_SECOND)))
        )

    async def _search(self, query: str, **options: object) -> list[str]:
        async with self._session.post("/v1/search", json={"query": query, **options}) as response:
            return [source["doc_id"] for source in (await response.json())["sources"]]


def report(name: str, seconds: list[float]) -> float:
    p50, p95 = np.percentile(seconds, [50, 95]) * 1000
    print(f"{name}: p50 {p50:.0f} ms, p95 {p95:.0f} ms ({len(seconds)} calls)", flush=True)
    return p95


async def measure(port: int, words: int, seconds: float) -> None:
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", raise_for_status=True) as session:
        client = Client(session, words)
        await client.searches(3)
        at_rest = report("Search at rest", await client.searches(seconds))
        print(f"The first put, which loads the encoder: {await client.put():.2f} s")
        report(
            f"A put of {words} words, found by the next search",
            [await client.put(True) for _ in range(LONE_PUTS)],
        )
        searches, puts = await asyncio.gather(client.searches(seconds), client.steady_puts(seconds))
        report(f"The same at {WRITES_A_SECOND} a second, beside searches", puts)
        print(f"Search p95 is {report('Search meanwhile', searches) / at_rest:.2f} times its resting value")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).absolute())
    parser.add_argument("--passages", type=int, default=1_000_000)
    parser.add_argument("--no-reranker", action="store_true")
    parser.add_argument("--words", type=int, default=300, help="in each put")
    parser.add_argument("--seconds", type=float, default=30, help="for each run of searches")
    arguments = parser.parse_args()
    folder = arguments.folder
    if not CollectionFolder("default", built := folder / f"built-{arguments.passages}").snapshot().live:
        build(built, arguments.passages)
    remove_tree(folder / "home")
    shutil.copytree(built, folder / "home", copy_function=link_or_copy)
    settings = {
        "llm": scripted_llm(folder),
        "reranker": {"enabled": not arguments.no_reranker},
        "gateway": {"keyless_writes": True},
    }
    with Deployment(folder, settings) as server:
        asyncio.run(measure(server.start().gateway_port, arguments.words, arguments.seconds))


if __name__ == "__main__":
    main()

"""Everything before the engine, on the real server, over a large collection.

Usage: python -m benchmarks.served_search {build,measure} DATASET FOLDER [PASSAGES] [--pipeline NAME|FILE]

Each passage is four of the dataset's sentences, drawn at random, so that BM25 and the reranker read real
text. Its vector is their mean. The engine is scripted, and answers at once.
"""

import argparse
import asyncio
import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import aiohttp
import numpy as np

from tests.harness import Deployment, infer_body, scripted_llm
from tests.index.synthetic import publish_synthetic
from triton_rag.evaluation.dataset import load_dataset
from triton_rag.evaluation.model import Example
from triton_rag.evaluation.speed.load import Load, Result
from triton_rag.evaluation.speed.senders import RouteSender
from triton_rag.evaluation.speed.workload import Questions
from triton_rag.models.encoder import load_encoder
from triton_rag.settings.pipeline import load_pipeline
from triton_rag.store.arrays import Vectors
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.manifest import BuildInputs, Kind
from triton_rag.types import Passage

SENTENCES_IN_A_PASSAGE, PASSAGES_IN_A_DOCUMENT = 4, 10
CLIENTS, ALONE_REQUESTS, WARM_UP_REQUESTS, LOADED_REQUESTS = 256, 200, 1500, 6000


def build(
    pipeline: str,
    dataset: Path,
    folder: Path,
    count: int,
    metadata: Callable[[], dict] = dict,
    kind: Kind = "flat",
) -> None:
    texts = [json.loads(line)["text"] for line in (dataset / "corpus.jsonl").read_bytes().splitlines()]
    sentences = [sentence for text in texts for sentence in re.split(r"(?<=[a-z]\.) (?=[A-Z])", text)]
    encoder = load_encoder(load_pipeline(pipeline).encoder)
    vectors, identity = encoder.encode_passages(sentences), encoder.identity
    del encoder
    picks = np.random.default_rng(0).integers(len(sentences), size=(count, SENTENCES_IN_A_PASSAGE))

    def passage(row: int) -> Passage:
        text = " ".join(sentences[pick] for pick in picks[row])
        place = {"doc_id": str(row // PASSAGES_IN_A_DOCUMENT), "start": 0, "end": len(text), "page": None}
        return Passage(title="", heading="", text=text, metadata={}, **place)

    def blocks() -> Iterator[Vectors]:
        for start in range(0, count, 20_000):
            sums = vectors[picks[start : start + 20_000]].sum(axis=1)
            yield sums / np.linalg.norm(sums, axis=1, keepdims=True)

    collection = CollectionFolder("default", folder / "home")
    documents = (
        ([passage(row) for row in range(first, first + PASSAGES_IN_A_DOCUMENT)], metadata())
        for first in range(0, count, PASSAGES_IN_A_DOCUMENT)
    )
    publish_synthetic(collection, documents, blocks(), identity, BuildInputs((), "", kind, 0.95))


async def search(session: aiohttp.ClientSession, example: Example, due: float) -> Result:
    async with session.post("/v2/models/rag_search/infer", json=infer_body(query=example.text)) as response:
        reply = await response.json(content_type=None)
    if "error" in reply:
        return Result(time.monotonic() - due, reply["error"])
    details = next(
        json.loads(output["data"][0]) for output in reply["outputs"] if output["name"] == "details"
    )
    return Result(time.monotonic() - due, stages_ms=details["timings_ms"])


async def alone(
    name: str, server: Deployment, session: aiohttp.ClientSession, questions: list[Example]
) -> None:
    sender, sent_at = RouteSender(session, "", 1), []

    async def ask(question: Example, due: float) -> Result:
        sent_at.append(due)
        return await sender(question, due)

    (journal := server.folder / "journal.jsonl").unlink(missing_ok=True)
    figures = (await Load(ask, questions).at_concurrency(1)).figures()
    # The engine notes when each prompt reaches it, by the clock that all processes share.
    entries = map(json.loads, journal.read_bytes().splitlines())
    reached_at = [entry["time"] for entry in entries if entry["event"] == "start"]
    before = [1000 * (reached - sent) for sent, reached in zip(sent_at, reached_at, strict=True)]
    print(f"One client, {name}: p50 and p95 up to the engine, ms: {np.percentile(before, [50, 95]).round(1)}")
    print(json.dumps({key: figures[key] for key in ("latency_ms", "stages_ms")}))


async def measure(server: Deployment, questions: Questions) -> None:
    def take(count: int) -> list[Example]:
        return [replace(example, collection=None) for example in questions.take(count)]

    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(f"http://127.0.0.1:{server.http_port}", connector=connector) as session:
        await alone("just started", server, session, take(ALONE_REQUESTS))
        await Load(RouteSender(session, "", 1), take(WARM_UP_REQUESTS)).at_concurrency(CLIENTS)
        loaded = await Load(partial(search, session), take(LOADED_REQUESTS)).at_concurrency(CLIENTS)
        print(f"rag_search, {CLIENTS} clients: {json.dumps(loaded.figures())}")
        await alone("warm", server, session, take(ALONE_REQUESTS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["build", "measure"])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("folder", type=lambda name: Path(name).absolute())
    parser.add_argument("passages", nargs="?", type=int, default=1_000_000)
    parser.add_argument("--pipeline", default="gpu-vllm")
    arguments = parser.parse_args()
    folder, dataset = arguments.folder, arguments.dataset
    folder.mkdir(parents=True, exist_ok=True)
    if arguments.action == "build":
        build(arguments.pipeline, dataset, folder, arguments.passages)
        return
    questions = Questions([load_dataset(dataset)], seed=0)
    settings = {
        "extends": arguments.pipeline,
        "context": {"refuse": False},
        "llm": scripted_llm(folder, gpus=[]),
    }
    with Deployment(folder, settings) as server:
        asyncio.run(measure(server.start(), questions))


if __name__ == "__main__":
    main()

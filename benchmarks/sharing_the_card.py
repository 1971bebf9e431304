"""Measures how the retrieval steps' settings slow the LLM that shares their card.

Usage: python -m benchmarks.sharing_the_card PIPELINE QUESTIONS DATASET…

One engine serves every variant. Each is given the same questions on /infer, with 128 tokens out, and is
compared with that engine alone on the same prompts.
"""

import asyncio
import json
import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import aiohttp

from triton_rag.engines.supervisor import engine_sockets
from triton_rag.evaluation.dataset import load_dataset
from triton_rag.evaluation.model import Example
from triton_rag.evaluation.speed.contest import Contest
from triton_rag.evaluation.speed.run import for_benchmark, index_datasets
from triton_rag.evaluation.speed.workload import Questions
from triton_rag.launch.repository import render
from triton_rag.launch.server import Server
from triton_rag.launch.watchdog import Fault
from triton_rag.settings.pipeline import load_pipeline

MAX_TOKENS, ALONE = 128, 7
DELAY = {"batch_delay_us": 20_000}
VARIANTS = {
    "defaults": {},
    "one instance a step": {"steps": {"retriever": {"count": 1}, "reranker": {"count": 1}}},
    "one reranker, and batch delays of 20 ms": {
        "steps": {"query_encoder": DELAY, "reranker": DELAY | {"count": 1}}
    },
    "the encoder on the CPU": {"encoder": {"gpus": []}},
}


async def measure(server: Server, name: str, warm_up: list[Example], examples: list[Example]) -> None:
    pipeline = server.pipeline
    served = SimpleNamespace(
        pipeline=pipeline, triton_url=f"http://{pipeline.server.address(pipeline.server.http_port)}"
    )
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        contest = Contest(served, session, engine_sockets(server.runtime.folder, pipeline.llm), MAX_TOKENS)
        await contest.served("a warm-up", warm_up, False, clients=pipeline.llm.slots)
        loaded, sent = await contest.served(name, examples, False, clients=pipeline.llm.slots)
        alone, _ = await contest.served("one client", examples[:ALONE], False, clients=1)
        shown = {key: loaded[key] for key in ("requests_per_s", "errors", "complete")}
        print(
            json.dumps({name: shown | {"first_token_alone_ms": alone["first_token_ms"]["p50"]}}), flush=True
        )
        if not VARIANTS[name]:
            bare = await contest.engine_alone(
                "the bare engine", contest.prompts(examples, sent), pipeline.llm.slots
            )
            print(json.dumps({"the bare engine": bare["requests_per_s"]}), flush=True)
        await contest.close()


def main(pipeline_name: str, count: int, folders: list[str]) -> None:
    pipeline, datasets = for_benchmark(load_pipeline(pipeline_name)), [load_dataset(Path(f)) for f in folders]
    questions = Questions(datasets, seed=0)
    examples, warm_up = questions.take(count), questions.take(count // 10)
    with Server(pipeline, index_datasets(pipeline, datasets)) as server:
        defaults = server.pipeline
        for name, changes in VARIANTS.items():
            if changes:
                server.halt(Fault("the next variant"), lambda: True)
                server.pipeline = defaults.changed(**changes)
                shutil.rmtree(models := server.runtime.folder / "models")
                render(server.pipeline, models)
                server.restart()
            while not server.is_ready():
                time.sleep(0.1)
            asyncio.run(measure(server, name, warm_up, examples))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])

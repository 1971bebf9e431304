"""Gives `bench`'s questions to Haystack's hybrid pipeline, which has the same passages and models.

    python -m benchmarks.haystack_peer export PIPELINE export.json DATASET…
    vllm serve MODEL --served-model-name llm --port 8100 …
    python benchmarks/haystack_server.py export.json http://127.0.0.1:8100/v1 8200 8
    python -m benchmarks.haystack_peer measure http://127.0.0.1:8200 bench-results/report.json DATASET…

`measure` repeats the report's first round, with its seed of 0, and its run from one client.
"""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp
import msgspec

from triton_rag.evaluation.dataset import load_dataset
from triton_rag.evaluation.model import Dataset, Example
from triton_rag.evaluation.speed.contest import quality
from triton_rag.evaluation.speed.load import Load
from triton_rag.evaluation.speed.run import index_datasets
from triton_rag.evaluation.speed.senders import StreamSender
from triton_rag.evaluation.speed.workload import Questions, collection_names
from triton_rag.index.catalog import Catalog
from triton_rag.models.encoder import load_encoder
from triton_rag.rag.generation.template import load_templates
from triton_rag.settings.pipeline import load_pipeline
from triton_rag.types import Passage, searchable_text


def export(pipeline_name: str, file: Path, datasets: list[Dataset]) -> None:
    pipeline = load_pipeline(pipeline_name)
    home = index_datasets(pipeline, datasets)
    catalog = Catalog(pipeline.index, load_encoder(pipeline.encoder).identity, None, home=home)
    collections = {}
    for name in collection_names(datasets):
        rows = range((release := catalog.get(name)).manifest.passages)
        collections[name] = [
            {
                "passage": each,
                "searchable": searchable_text(each.title, each.heading, each.text),
                "vector": vector,
            }
            for each, vector in zip(release.passages(rows), release.vectors(rows).tolist(), strict=True)
        ]
    models = {"encoder": pipeline.encoder.model, "reranker": pipeline.reranker.model}
    system = load_templates(pipeline)[pipeline.prompt.template].system
    file.write_bytes(msgspec.json.encode({**models, "system": system, "collections": collections}))


async def measure(url: str, report: dict, datasets: list[Dataset]) -> None:
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:

        async def run(name: str, examples: list[Example], clients: int) -> None:
            done = await Load(StreamSender(session, url, report["max_tokens"]), examples).at_concurrency(
                clients
            )
            sent = [msgspec.convert(result.sources, list[Passage]) for result in done.results]
            print(json.dumps({name: done.figures() | quality(examples, sent)}), flush=True)

        questions, clients = Questions(datasets, seed=0), report["clients"]
        rounds = [questions.take(report["questions"]) for _ in report["rounds"]]
        questions.take(1)
        await run("warm_up", questions.take(clients), clients)
        await run("one_client", questions.take(report["one_client"]["requests"]), 1)
        await run("under_load", rounds[0], clients)


if __name__ == "__main__":
    action, where, file, *folders = sys.argv[1:]
    datasets = [load_dataset(Path(folder)) for folder in folders]
    if action == "export":
        export(where, Path(file), datasets)
    else:
        asyncio.run(measure(where, json.loads(Path(file).read_bytes()), datasets))

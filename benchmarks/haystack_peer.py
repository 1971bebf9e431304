"""Gives `bench`'s questions to Haystack's hybrid pipeline, which has the same passages and models.

    python -m benchmarks.haystack_peer export PIPELINE export.json DATASET…
    vllm serve MODEL --served-model-name llm --port 8100 --gpu-memory-utilization 0.62 …
    export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True OMP_NUM_THREADS=1 TOKENIZERS_PARALLELISM=false
    python benchmarks/haystack_server.py export.json http://127.0.0.1:8100/v1 8200 12
    python -m benchmarks.haystack_peer measure http://127.0.0.1:8200 bench-results/report.json DATASET…
    python -m benchmarks.haystack_peer complete http://127.0.0.1:8200 PIPELINE DATASET…

`measure` repeats the report's first round, with its seed of 0, and its run from one client.
`complete` compares only the prompts, so it needs no GPU, and any LLM server will do.
"""

import asyncio
import json
import sys
from pathlib import Path
from statistics import mean

import aiohttp
import msgspec

from triton_rag.evaluation.dataset import load_dataset
from triton_rag.evaluation.matching import is_complete
from triton_rag.evaluation.model import Dataset, Example
from triton_rag.evaluation.quality.systems import Systems, batches
from triton_rag.evaluation.speed.contest import quality
from triton_rag.evaluation.speed.load import Load, Run
from triton_rag.evaluation.speed.run import for_benchmark, index_datasets
from triton_rag.evaluation.speed.senders import StreamSender
from triton_rag.evaluation.speed.workload import Questions, collection_names
from triton_rag.models.encoder import load_encoder
from triton_rag.rag.generation.template import load_templates
from triton_rag.search.catalog import Catalog
from triton_rag.settings.pipeline import Pipeline, load_pipeline
from triton_rag.types import Passage, searchable_text

QUESTIONS_A_SET, MAX_TOKENS = 200, 128


def indexed(pipeline: Pipeline, datasets: list[Dataset]) -> Catalog:
    home = index_datasets(pipeline, datasets)
    return Catalog(pipeline.index, load_encoder(pipeline.encoder).identity, None, home=home)


def export(pipeline_name: str, file: Path, datasets: list[Dataset]) -> None:
    pipeline = load_pipeline(pipeline_name)
    catalog = indexed(pipeline, datasets)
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


async def ask(url: str, examples: list[Example], clients: int, max_tokens: int) -> Run:
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        return await Load(StreamSender(session, url, max_tokens), examples).at_concurrency(clients)


def sources(run: Run) -> list[list[Passage]]:
    return [msgspec.convert(result.sources, list[Passage]) for result in run.results]


def measure(url: str, report: dict, datasets: list[Dataset]) -> None:
    def run(name: str, examples: list[Example], clients: int) -> None:
        done = asyncio.run(ask(url, examples, clients, report["max_tokens"]))
        print(json.dumps({name: done.figures() | quality(examples, sources(done))}), flush=True)

    questions, clients = Questions(datasets, seed=0), report["clients"]
    rounds = [questions.take(report["questions"]) for _ in report["rounds"]]
    questions.take(1)
    run("warm_up", questions.take(clients), clients)
    run("one_client", questions.take(report["one_client"]["requests"]), 1)
    run("under_load", rounds[0], clients)


def compare_prompts(url: str, pipeline_name: str, datasets: list[Dataset]) -> None:
    pipeline = for_benchmark(load_pipeline(pipeline_name)).changed(retrieval={"rewrite": False})
    catalog = indexed(pipeline, datasets)
    systems = Systems(pipeline, MAX_TOKENS, lambda _: [])
    asked = Questions(datasets, seed=0).take(QUESTIONS_A_SET * len(datasets))
    for name in collection_names(datasets):
        examples = [example for example in asked if example.collection == name]
        done = asyncio.run(ask(url, examples, clients=4, max_tokens=1))
        if error := done.figures()["first_error"]:
            sys.exit(error)
        ours = [
            systems.served(example, found).context
            for batch in batches(examples)
            for example, found in zip(batch, systems.search(catalog.get(name), batch), strict=True)
        ]
        for side, contexts in {"triton-rag": ours, "Haystack": sources(done)}.items():
            complete = sum(map(is_complete, contexts, examples))
            words = mean(sum(len(passage.text.split()) for passage in each) for each in contexts)
            print(f"{name}, {side}: {complete} of {len(examples)} complete, {words:.0f} words", flush=True)


if __name__ == "__main__":
    action, where, file, *folders = sys.argv[1:]
    datasets = [load_dataset(Path(folder)) for folder in folders]
    if action == "export":
        export(where, Path(file), datasets)
    elif action == "complete":
        compare_prompts(where, file, datasets)
    else:
        measure(where, json.loads(Path(file).read_bytes()), datasets)

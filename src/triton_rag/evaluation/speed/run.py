"""Plans a benchmark, starts the server, and gathers the report."""

import asyncio
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp

from triton_rag.engines.supervisor import engine_sockets
from triton_rag.errors import RagError
from triton_rag.evaluation.model import Dataset
from triton_rag.evaluation.quality.run import index_corpus, scratch_home
from triton_rag.evaluation.quality.systems import Systems
from triton_rag.evaluation.speed.contest import Contest, Figures, quality
from triton_rag.evaluation.speed.rivals import run_transformers
from triton_rag.evaluation.speed.rounds import Options, Plan, measure
from triton_rag.evaluation.speed.serving import Served, serving
from triton_rag.evaluation.speed.workload import (
    Questions,
    collection_names,
    prepare_cases,
    smallest_equal_k,
    typical,
)
from triton_rag.gpus import visible_gpus
from triton_rag.models.encoder import load_encoder
from triton_rag.rag.generation.chat import chat_format
from triton_rag.rag.generation.choice import greedy_answers, open_generator
from triton_rag.rag.generation.model import Prompt
from triton_rag.search.catalog import Catalog
from triton_rag.settings.pipeline import Pipeline

_TRANSFORMERS_REQUESTS = 6


def run_benchmark(
    pipeline: Pipeline, datasets: Sequence[Dataset], options: Options, out: Path
) -> dict[str, Any]:
    if not pipeline.llm.has_engine_process:
        raise RagError(f"bench drives the engine's own process, which {pipeline.llm.engine!r} does not have")
    pipeline = for_benchmark(pipeline)
    with serving(pipeline, home := index_datasets(pipeline, datasets)) as server:
        # These models stay loaded, since vLLM fails if memory is freed while it measures the card.
        systems = Systems(pipeline, options.max_tokens, lambda prompts: _rewrite(server, prompts))
        identity, gpu = load_encoder(pipeline.encoder).identity, next(iter(pipeline.index.gpus), None)
        catalog = Catalog(pipeline.index, identity, gpu, home=home)
        plan = _plan(pipeline, datasets, options, systems, catalog)
        sockets = engine_sockets(server.wait_until_ready(), pipeline.llm)
        measured, plain_prompts = asyncio.run(_measure(server, sockets, plan, out))
    rates = {
        side: [each[side]["requests_per_s"] for each in measured["rounds"]] for side in measured["rounds"][0]
    }
    ours = rates.pop("triton_rag")
    if options.transformers:
        try:
            rival = run_transformers(pipeline.llm, plain_prompts, options.max_tokens)
        except RagError as error:
            # The rest has taken minutes to measure, so it is still reported.
            measured["error"] = str(error)
        else:
            few = typical(plan.rounds[0], _TRANSFORMERS_REQUESTS)
            measured["transformers"] = rival | quality([c.example for c in few], [c.dense_top_5 for c in few])
            rates["transformers"] = [rival["requests_per_s"]] * len(ours)
    ratios = {
        f"vs_{side}": [a / b for a, b in zip(ours, theirs, strict=True)] for side, theirs in rates.items()
    }
    headline = {"requests_per_s": ours, **ratios}
    return {
        "dataset": ", ".join(dataset.name for dataset in datasets),
        "machine": _machine(pipeline),
        "llm": pipeline.llm.model_dump(mode="json"),
        "steps": server.pipeline.model_dump(mode="json")["steps"],
        "questions": len(plan.rounds[0]),
        "clients": plan.clients,
        "max_tokens": options.max_tokens,
        "streamed": options.stream,
        "reranked_k": plan.reranked_k,
        **{name: median(values) for name, values in headline.items()},
        "spread": {name: [min(values), max(values)] for name, values in headline.items()},
        **measured,
    }


def for_benchmark(pipeline: Pipeline) -> Pipeline:
    """Returns the pipeline with which every side writes the same number of tokens for every question."""
    return pipeline.changed(
        index={"shared": None}, context={"refuse": False}, llm={"ignore_end_tokens": True}
    )


def index_datasets(pipeline: Pipeline, datasets: Sequence[Dataset]) -> Path:
    """Returns a home with a collection for each dataset."""
    corpora = {name: each.corpus for name, each in collection_names(datasets).items() if each.corpus}
    if len(corpora) < len(datasets):
        raise RagError("bench needs folders that have their own corpus")
    home = scratch_home(pipeline, tuple(corpora.values()))
    for collection, corpus in corpora.items():
        index_corpus(pipeline, collection, corpus, home)
    return home


def _rewrite(server: Served, prompts: list[Prompt]) -> list[str]:
    llm = server.pipeline.llm
    generator = open_generator(llm, chat_format(llm), server.wait_until_ready())
    return asyncio.run(greedy_answers(generator, prompts, llm.slots))


def _plan(
    pipeline: Pipeline, datasets: Sequence[Dataset], options: Options, systems: Systems, catalog: Catalog
) -> Plan:
    clients = options.clients or pipeline.llm.slots * pipeline.llm.replicas
    questions, count = Questions(datasets, options.seed), options.questions or max(24, 6 * clients)
    rounds = [prepare_cases(systems, catalog.get, questions.take(count)) for _ in range(options.repeat)]
    return Plan(
        options, rounds, questions, clients, smallest_equal_k([case for each in rounds for case in each])
    )


async def _measure(
    server: Served, sockets: list[Path], plan: Plan, out: Path
) -> tuple[Figures, list[list[int]]]:
    """Returns the figures, and the prompts for transformers."""
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        contest = Contest(server, session, sockets, plan.options.max_tokens)
        measured, final_prompts = await measure(contest, plan)
        await contest.close()
    (out / "prompts.json").write_text(json.dumps(final_prompts))
    few = typical(plan.rounds[0], _TRANSFORMERS_REQUESTS)
    return measured, contest.prompts([case.example for case in few], [case.dense_top_5 for case in few])


def _machine(pipeline: Pipeline) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else os.uname().machine}"
    return ", ".join([*(visible_gpus()[gpu].name for gpu in pipeline.llm.gpus), cores])

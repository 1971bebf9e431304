"""Plans a benchmark, starts the server, and gathers the report."""

import asyncio
import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any

from triton_rag.errors import RagError
from triton_rag.evaluation.model import Dataset
from triton_rag.evaluation.quality.run import index_corpus, scratch_home
from triton_rag.evaluation.quality.systems import Systems
from triton_rag.evaluation.speed.contest import Figures, open_contest, quality
from triton_rag.evaluation.speed.rivals import run_transformers
from triton_rag.evaluation.speed.rounds import Options, Plan, measure, under_load
from triton_rag.evaluation.speed.serving import Served, serving
from triton_rag.evaluation.speed.workload import (
    Questions,
    collection_names,
    prepare_cases,
    smallest_equal_k,
    typical,
)
from triton_rag.gpus import visible_gpus
from triton_rag.machine import usable_cores
from triton_rag.models.encoder import load_encoder
from triton_rag.rag.generation.chat import chat_format
from triton_rag.rag.generation.choice import greedy_answers, open_generator
from triton_rag.rag.generation.model import Prompt
from triton_rag.search.catalog import Catalog
from triton_rag.settings.pipeline import Pipeline

_TRANSFORMERS_REQUESTS = 6
_NO_CHECKS = {"coverage": False, "support": False}


def run_benchmark(
    pipeline: Pipeline, datasets: Sequence[Dataset], options: Options, out: Path
) -> dict[str, Any]:
    if not pipeline.llm.has_engine_process:
        raise RagError(f"bench drives the engine's own process, which {pipeline.llm.engine!r} does not have")
    pipeline = for_benchmark(pipeline, options.right_answers)
    if options.right_answers:
        datasets = [_with_answers(dataset) for dataset in datasets]
    with serving(pipeline, home := index_datasets(pipeline, datasets)) as server:
        # These models stay loaded, since vLLM fails if memory is freed while it measures the card.
        systems = Systems(pipeline, options.max_tokens, lambda prompts: _rewrite(server, prompts))
        identity, gpu = load_encoder(pipeline.encoder).identity, next(iter(pipeline.index.gpus), None)
        catalog = Catalog(pipeline.index, identity, gpu, home=home)
        plan = _plan(pipeline, datasets, options, systems, catalog)
        measured, plain_prompts = asyncio.run(_measure(server, plan, out))
    if "unchecked" in options.rivals:
        with serving(pipeline.changed(checks=_NO_CHECKS, context={"effort": "fast"}), home) as unchecked:
            asyncio.run(_measure_unchecked(unchecked, plan, measured["rounds"]))

    def by_side(figure: str) -> dict[str, list[float]]:
        return {side: [each[side][figure] for each in measured["rounds"]] for side in measured["rounds"][0]}

    rates = by_side("requests_per_s")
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
    headline = {"requests_per_s": ours} | {f"vs_{side}": _ratios(ours, rates[side]) for side in rates}
    if options.right_answers:
        right = by_side("right_answers_per_s")
        headline["right_answers_per_s"] = own = right.pop("triton_rag")
        headline |= {f"right_vs_{side}": _ratios(own, right[side]) for side in right if all(right[side])}
    if "unchecked" in rates:
        headline["checks_on_vs_off"] = _ratios(rates["fast"], rates["unchecked"])
    return {
        "dataset": ", ".join(dataset.name for dataset in datasets),
        "machine": _machine(pipeline),
        "llm": pipeline.llm.model_dump(mode="json"),
        "checks": [name for name in _NO_CHECKS if getattr(pipeline.checks, name)],
        "effort": pipeline.context.effort,
        "steady_seconds": options.steady,
        "steps": server.pipeline.model_dump(mode="json")["steps"],
        "questions": len(plan.rounds[0]),
        "clients": plan.clients,
        "max_tokens": options.max_tokens,
        "streamed": options.stream,
        "reranked_k": measured["rounds"][0].get("reranked_rag", {}).get("k", plan.reranked_k),
        **{name: median(values) for name, values in headline.items()},
        "spread": {name: [min(values), max(values)] for name, values in headline.items()},
        **measured,
    }


def for_benchmark(pipeline: Pipeline, right_answers: bool = False) -> Pipeline:
    """Unless right answers count, every side writes the same number of tokens, which no check could judge."""
    pipeline = pipeline.changed(index={"shared": None}, llm={"ignore_end_tokens": not right_answers})
    if not right_answers:
        return pipeline.changed(context={"refuse": False, "effort": "fast"}, checks=_NO_CHECKS)
    if pipeline.llm.random_weights:
        raise RagError("--right-answers needs real weights; remove llm.random_weights")
    return pipeline


def _with_answers(dataset: Dataset) -> Dataset:
    if not (examples := [example for example in dataset.examples if example.answers]):
        raise RagError(f"--right-answers needs questions that have `answers`, and {dataset.name} has none")
    return replace(dataset, examples=examples)


def _ratios(ours: list[float], theirs: list[float]) -> list[float]:
    return [a / b for a, b in zip(ours, theirs, strict=True)]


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
    return Plan(options, rounds, questions, clients, smallest_equal_k([*chain(*rounds)]))


async def _measure(server: Served, plan: Plan, out: Path) -> tuple[Figures, list[list[int]]]:
    """Returns the figures, and the prompts for transformers."""
    async with open_contest(server, plan.options.max_tokens) as contest:
        measured, final_prompts = await measure(contest, plan)
    (out / "prompts.json").write_text(json.dumps(final_prompts))
    few = typical(plan.rounds[0], _TRANSFORMERS_REQUESTS)
    return measured, contest.prompts([case.example for case in few], [case.dense_top_5 for case in few])


async def _measure_unchecked(server: Served, plan: Plan, rounds: list[Figures]) -> None:
    async with open_contest(server, plan.options.max_tokens) as contest:
        stream = plan.options.stream
        await contest.served("a warm-up", plan.questions.take(plan.clients), stream, clients=plan.clients)
        for cases, sides in zip(plan.rounds, rounds, strict=True):
            sides["unchecked"], _ = await under_load(contest, plan, cases, "with no checks", stream)


def _machine(pipeline: Pipeline) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{usable_cores()} cores of {processor[1] if processor else os.uname().machine}"
    return ", ".join([*(visible_gpus()[gpu].name for gpu in pipeline.llm.gpus), cores])

"""Plans a benchmark, starts the server, and gathers the report."""

import asyncio
import json
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp

from triton_rag.engines.supervisor import engine_sockets
from triton_rag.errors import RagError
from triton_rag.evaluation.model import Dataset
from triton_rag.evaluation.quality.run import scratch_home
from triton_rag.evaluation.speed.contest import Contest, Figures, quality
from triton_rag.evaluation.speed.rivals import run_transformers
from triton_rag.evaluation.speed.workload import Questions, Round, Workload, plan_rounds
from triton_rag.gpus import visible_gpus
from triton_rag.launch.server import Server, free_ports
from triton_rag.settings.pipeline import Pipeline

# Arrival rates to try, as shares of the rate that the fixed clients reached.
_RATE_SHARES = (0.2, 0.4, 0.6, 0.8, 0.95)
# Below one request a second, each rate takes minutes.
_SLOW_RATE_SHARES = (0.4, 0.8)
_RATE_SECONDS = 8
_TRANSFORMERS_REQUESTS = 6
# With no target given, p95 may be this many times the median of one client.
_DEFAULT_TARGET = 4


@dataclass(frozen=True)
class Options:
    """None is chosen from the pipeline, or from what has been measured."""

    questions: int | None = None
    clients: int | None = None
    max_tokens: int = 32
    repeat: int = 1
    rates: list[float] | None = None
    target_ms: float | None = None
    transformers: bool = True
    seed: int = 0


def run_benchmark(pipeline: Pipeline, dataset: Dataset, options: Options, out: Path) -> dict[str, Any]:
    if dataset.corpus is None:
        raise RagError("bench needs a folder in BEIR layout, with its own corpus")
    pipeline = _for_benchmark(pipeline)
    work = _workload(pipeline, dataset, options)
    few = work.rounds[0].typical(_TRANSFORMERS_REQUESTS)
    with Server(pipeline, scratch_home(pipeline, dataset.corpus)) as server:
        while not server.is_ready():
            time.sleep(0.1)
        measured, plain_prompts = asyncio.run(_measure(server, work, few, options, out))
    rounds = measured["rounds"]
    ours = [each["triton_rag"]["requests_per_s"] for each in rounds]
    ratios = {
        f"vs_{rival}": [rate / each[rival]["requests_per_s"] for rate, each in zip(ours, rounds, strict=True)]
        for rival in ("bare_engine", "plain_rag")
    }
    if options.transformers:
        try:
            rival = run_transformers(pipeline.llm, plain_prompts, work.max_tokens)
        except RagError as error:
            # The rest has taken minutes to measure, so it is still reported.
            measured["error"] = str(error)
        else:
            measured["transformers"] = rival | quality(few.examples, few.dense_top_5)
            ratios["vs_transformers"] = [rate / rival["requests_per_s"] for rate in ours]
    return {
        "dataset": dataset.name,
        "machine": _machine(pipeline),
        "llm": pipeline.llm.model_dump(mode="json"),
        "steps": server.pipeline.model_dump(mode="json")["steps"],
        "questions": len(work.rounds[0].examples),
        "clients": work.clients,
        "max_tokens": work.max_tokens,
        "requests_per_s": median(ours),
        **{name: median(values) for name, values in ratios.items()},
        "spread": {
            name: [min(values), max(values)] for name, values in {"requests_per_s": ours, **ratios}.items()
        },
        **measured,
    }


def _for_benchmark(pipeline: Pipeline) -> Pipeline:
    """Every side writes the same number of tokens for every question, on ports that nothing else uses."""
    ports = dict(zip(("http_port", "grpc_port", "metrics_port"), free_ports(3), strict=True))
    return pipeline.changed(
        index={"shared": None},
        context={"refuse": False},
        llm={"ignore_end_tokens": True},
        server={"host": "127.0.0.1", **ports},
    )


def _workload(pipeline: Pipeline, dataset: Dataset, options: Options) -> Workload:
    clients = options.clients or pipeline.llm.slots * pipeline.llm.replicas
    questions = Questions(dataset, options.seed)
    asked = [questions.take(options.questions or max(24, 6 * clients)) for _ in range(options.repeat)]
    rounds = plan_rounds(pipeline, dataset, asked, options.max_tokens)
    return Workload(rounds, questions, clients, options.max_tokens)


async def _measure(
    server: Server, work: Workload, few: Round, options: Options, out: Path
) -> tuple[Figures, list[list[int]]]:
    settings = server.pipeline.server
    sockets = engine_sockets(server.runtime.folder, server.pipeline.llm)
    session = aiohttp.ClientSession(
        f"http://{settings.address(settings.http_port)}",
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(),
    )
    async with session:
        contest = Contest(server.pipeline, work, session, sockets)
        first = await contest.served("the first request", 1, clients=1)
        await contest.served("a warm-up", work.clients, clients=work.clients)
        alone = await contest.served("one client", max(5, work.clients // 16), clients=1)
        rounds = [await contest.round(each) for each in work.rounds]
        peak = median(each["triton_rag"]["requests_per_s"] for each in rounds)
        shares, at_rates = _RATE_SHARES if peak >= 1 else _SLOW_RATE_SHARES, []
        for rate in [peak * share for share in shares] if options.rates is None else options.rates:
            figures = await contest.served(
                f"{rate:.3g} requests/s", max(10, int(rate * _RATE_SECONDS)), rate=rate
            )
            at_rates.append({"offered_per_s": rate, **figures})
        await contest.close()
    (out / "prompts.json").write_text(json.dumps(contest.final_prompts))
    target = options.target_ms or _DEFAULT_TARGET * alone["latency_ms"]["p50"]
    holding = [
        run["offered_per_s"] for run in at_rates if not run["errors"] and run["latency_ms"]["p95"] <= target
    ]
    measured = {
        "target_p95_ms": target,
        "highest_rate_within_target": max(holding, default=None),
        "first_request": first,
        "one_client": alone,
        "rounds": rounds,
        "at_rates": at_rates,
    }
    return measured, contest.prompts(few.examples, few.dense_top_5)


def _machine(pipeline: Pipeline) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else os.uname().machine}"
    return ", ".join([*(visible_gpus()[gpu].name for gpu in pipeline.llm.gpus), cores])

"""The `bench` command, which compares the pipeline's speed with simpler systems."""

import argparse
import dataclasses
import functools
import json
import sys
from pathlib import Path

from triton_rag.cli.common import Subcommands, add_command, at_least, pipeline_of, print_json
from triton_rag.errors import RagError

_RIVALS = ("bare_engine", "plain_rag", "reranked_rag", "unstreamed", "unchecked")


def register(subcommands: Subcommands) -> None:
    parser = add_command(subcommands, "bench", _bench, "Measure speed, beside the bare engine and plain RAG")
    add = parser.add_argument
    add_count = functools.partial(add, type=at_least(1), metavar="N")
    add("dataset", type=Path, nargs="+", metavar="DATASET", help="folders, which are asked in equal shares")
    add("--stream", action="store_true", help="stream through the gateway, in place of Triton's /infer")
    add(
        "--rivals",
        nargs="*",
        choices=_RIVALS,
        default=_RIVALS,
        metavar="NAME",
        help=f"any of {', '.join(_RIVALS)} (default: all that suit the other options)",
    )
    add_count("--clients", help="at fixed concurrency (default: the engine's slots)")
    add_count("--questions", help="for each side (default: 6 a client, and at least 24)")
    add("--right-answers", action="store_true", help="count them, with the checks on and natural lengths")
    add_count("--max-tokens", help="the length of every answer (default: 32), or its limit (default: 256)")
    add("--steady", type=_positive, default=0, metavar="SECONDS", help="at full load (default: one burst)")
    add_count("--repeat", default=1, help="rounds against the rivals, for the spread (default: 1)")
    add(
        "--rates",
        type=_positive,
        nargs="*",
        metavar="R",
        help="requests/s to offer (default: shares of the peak)",
    )
    add(
        "--duration",
        dest="rate_seconds",
        type=_positive,
        default=8,
        metavar="SECONDS",
        help="at each rate, or less if a dataset runs out of questions (default: 8)",
    )
    add("--target-ms", type=_positive, metavar="MS", help="for p95 (default: 4 times one client's median)")
    add("--first-token-ms", type=_positive, default=250, metavar="MS", help="a target for p95 (default: 250)")
    add("--no-transformers", dest="transformers", action="store_false", help="leave out the slowest rival")
    add("--seed", type=int, default=0, metavar="N", help="of the questions' order (default: 0)")
    add("--out", type=Path, default=Path("bench-results"), metavar="DIR", help="default: bench-results")


def _positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def _bench(arguments: argparse.Namespace) -> None:
    from triton_rag.evaluation.dataset import load_dataset
    from triton_rag.evaluation.speed.report import print_report, save_plot
    from triton_rag.evaluation.speed.rounds import Options
    from triton_rag.evaluation.speed.run import run_benchmark

    pipeline, datasets = pipeline_of(arguments), list(map(load_dataset, arguments.dataset))
    right = arguments.right_answers
    arguments.max_tokens = arguments.max_tokens or (256 if right else 32)
    arguments.transformers &= not right
    # The bare engine would lack the prompts of answers that were held back.
    suits = {"bare_engine": not right, "unstreamed": arguments.stream, "unchecked": right}
    arguments.rivals = [name for name in arguments.rivals if suits.get(name, True)]
    options = Options(**{field.name: getattr(arguments, field.name) for field in dataclasses.fields(Options)})
    arguments.out.mkdir(parents=True, exist_ok=True)
    report = run_benchmark(pipeline, datasets, options, arguments.out)
    (arguments.out / "report.json").write_text(json.dumps(report, indent=2))
    save_plot(report, arguments.out / "latency.png")
    (print_json if arguments.json else print_report)(report)
    print(f"Wrote report.json, latency.png and prompts.json in {arguments.out}", file=sys.stderr)
    if "error" in report:
        raise RagError(report["error"])

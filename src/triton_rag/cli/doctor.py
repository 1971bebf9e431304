"""The `doctor` command, which checks this machine and plans its GPUs' memory."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

from triton_rag.cli.common import Subcommands, add_command, pipeline_of, print_json
from triton_rag.errors import RagError

if TYPE_CHECKING:
    from triton_rag.settings.pipeline import Pipeline


def register(subcommands: Subcommands) -> None:
    parser = add_command(subcommands, "doctor", _doctor, "Check this machine, and plan its GPUs' memory")
    parser.add_argument(
        "--gpu-memory",
        type=_gibibytes,
        metavar="GIB",
        help="only print the plan, for empty cards of this size instead of this machine's",
    )


def _gibibytes(text: str) -> float:
    try:
        if 1 <= (size := float(text.upper().removesuffix("B").removesuffix("I").removesuffix("G"))) <= 4096:
            return size
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give one card's memory in GiB, from 1 to 4096, such as 80")


def _gateway(pipeline: "Pipeline") -> str:
    from triton_rag.gateway.preflight import check_gateway

    check_gateway(pipeline)
    return f"can listen at {pipeline.gateway.url}" if pipeline.gateway.enabled else "turned off"


def _doctor(arguments: argparse.Namespace) -> None:
    from triton_rag.engines.fitness import check_fitness
    from triton_rag.gpus import GIB, Gpu, visible_gpus
    from triton_rag.launch.doctor import check_everything, check_plan
    from triton_rag.launch.planning.plan import used_gpus

    pipeline = pipeline_of(arguments)
    if arguments.gpu_memory is None:
        findings, cards = check_everything(pipeline, _gateway), visible_gpus()
    elif gpus := used_gpus(pipeline):
        check_fitness(pipeline.llm, [])
        size = int(arguments.gpu_memory * GIB)
        findings, cards = [], [Gpu("as described", size, size, (0, 0))] * (max(gpus) + 1)
    else:
        raise RagError(f"the pipeline {arguments.pipeline} uses no GPU; name one that does with --pipeline")
    plans, verdicts = check_plan(pipeline, cards)
    findings += verdicts
    errors = [finding.check for finding in findings if finding.level == "error"]

    if arguments.json:
        gpu_plans = [asdict(plan) | {"planned_bytes": plan.planned_bytes} for plan in plans]
        print_json({"ok": not errors, "checks": list(map(asdict, findings)), "gpus": gpu_plans})
    else:
        for plan in plans:
            print(plan.describe(), end="\n\n")
        width = max(len(finding.check) for finding in findings)
        for finding in findings:
            print(f"{finding.level:<8} {finding.check:<{width}}  {finding.message}", flush=True)
    if errors:
        raise RagError(f"to fix: {', '.join(dict.fromkeys(errors))}")

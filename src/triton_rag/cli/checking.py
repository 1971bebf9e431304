"""The `check` command, which tries a running deployment from outside."""

import argparse
import os
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from triton_rag.cli.common import Subcommands, add_command, pipeline_of, print_json
from triton_rag.cli.querying import as_utf8
from triton_rag.errors import InvalidRequest, RagError

if TYPE_CHECKING:
    from triton_rag.evaluation.deployment.report import CheckResult


def register(subcommands: Subcommands) -> None:
    parser = add_command(subcommands, "check", _check, "Try a running server, and print a report to share")
    parser.add_argument("--url", help="the gateway's address, or Triton's; default: the pipeline's gateway")
    parser.add_argument("--key", help="for the gateway; default: $TRITON_RAG_KEY")
    parser.add_argument("--metrics-url", help="default: the pipeline's metrics port, on the same host")
    parser.add_argument("--collection", metavar="C")
    parser.add_argument(
        "--question", type=as_utf8, help="one with a long answer; default: made from a passage"
    )
    parser.add_argument(
        "--skip", action="append", default=[], metavar="CHECK", help="such as priority, which fills the queue"
    )


def _check(arguments: argparse.Namespace) -> None:
    import asyncio

    from triton_rag.evaluation.deployment.report import client_versions

    results = asyncio.run(_run_checks(arguments))
    failed = [result.check for result in results if result.verdict == "failed"]
    if arguments.json:
        print_json({"ok": not failed, "client": client_versions(), "checks": list(map(asdict, results))})
    else:
        print("Checked with", ", ".join(f"{name} {version}" for name, version in client_versions().items()))
    if failed:
        raise RagError(f"failed: {', '.join(failed)}")


async def _run_checks(arguments: argparse.Namespace) -> list["CheckResult"]:
    from triton_rag.client.address import parse_address
    from triton_rag.client.clients import AsyncClient
    from triton_rag.evaluation.deployment.checks import CHECKS
    from triton_rag.evaluation.deployment.report import run_check
    from triton_rag.evaluation.deployment.target import Target

    if unknown := set(arguments.skip) - CHECKS.keys():
        raise InvalidRequest(f"there is no check {min(unknown)!r}; choose from {', '.join(CHECKS)}")
    pipeline = pipeline_of(arguments)
    url, key = arguments.url or pipeline.gateway.url, arguments.key or os.environ.get("TRITON_RAG_KEY")
    metrics = replace(parse_address(url), port=pipeline.server.metrics_port)
    metrics_url, results = arguments.metrics_url or f"http://{metrics}/metrics", []
    async with AsyncClient(url, key) as client:
        target = Target(client, metrics_url, arguments.collection, arguments.question)
        for name in [name for name in CHECKS if name not in arguments.skip]:
            results.append(await run_check(name, target))
            if not arguments.json:
                print(results[-1], flush=True)
    return results

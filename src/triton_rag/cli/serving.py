"""The commands that run or prepare a server: `serve`, `demo` and `render`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from triton_rag.cli.common import Subcommands, add_command, pipeline_of

if TYPE_CHECKING:
    from triton_rag.settings.pipeline import Pipeline


def register(subcommands: Subcommands) -> None:
    for name, run, summary in (
        ("serve", _serve, "Run the server in the foreground"),
        ("demo", _demo, "Index the sample corpus, serve, and ask one question"),
    ):
        parser = add_command(subcommands, name, run, summary, prints_results=False)
        parser.add_argument("--host", help="default: 127.0.0.1")
        parser.add_argument("--http-port", type=int, metavar="N", help="default: 8000")
        parser.add_argument("--grpc-port", type=int, metavar="N", help="default: 8001")
        parser.add_argument("--metrics-port", type=int, metavar="N", help="default: 8002")
        parser.add_argument("--gateway-port", type=int, metavar="N", help="default: 8080")
        parser.add_argument(
            "--force",
            action="store_true",
            default=None,
            help="let the wheel's old Triton listen beyond loopback",
        )
    summary = "Write the model repository for a stock tritonserver"
    render = add_command(subcommands, "render", _render, summary, prints_results=False)
    render.add_argument("folder", type=Path, metavar="DIR")


def _pipeline_with_flags(arguments: argparse.Namespace) -> "Pipeline":
    flags = {name: getattr(arguments, name) for name in ("host", "http_port", "grpc_port", "metrics_port")}
    flags["allow_insecure_host"] = arguments.force
    server = {name: value for name, value in flags.items() if value is not None}
    gateway = {} if arguments.gateway_port is None else {"port": arguments.gateway_port}
    return pipeline_of(arguments, {"server": server, "gateway": gateway})


def _serve(arguments: argparse.Namespace) -> None:
    from triton_rag.cli.foreground import serve

    serve(_pipeline_with_flags(arguments))


def _demo(arguments: argparse.Namespace) -> None:
    from triton_rag.cli.demo import run_demo

    run_demo(_pipeline_with_flags(arguments))


def _render(arguments: argparse.Namespace) -> None:
    from triton_rag.launch.repository import render

    render(pipeline_of(arguments), arguments.folder)
    print(f"Wrote {arguments.folder}")

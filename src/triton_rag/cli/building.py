"""`build`."""

import argparse

from triton_rag.cli.common import Subcommands, add_command, print_json
from triton_rag.settings.pipeline import load_pipeline


def register(subcommands: Subcommands) -> None:
    parser = add_command(subcommands, "build", _build, "Download and export the pipeline's models")
    parser.add_argument("--dry-run", action="store_true", help="print the commands without running them")


def _build(arguments: argparse.Namespace) -> None:
    from triton_rag.models.preparation import preparations

    done = []
    for step in preparations(load_pipeline(arguments.pipeline)):
        if not arguments.json:
            print(step.command, flush=True)
        folder = None if arguments.dry_run else str(step.run())
        done.append({"model": step.role, "command": step.command, "folder": folder})
    if arguments.json:
        print_json(done)

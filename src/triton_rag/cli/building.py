"""The `build` command."""

import argparse

from triton_rag.cli.common import Subcommands, add_command, pipeline_of, print_json


def register(subcommands: Subcommands) -> None:
    parser = add_command(subcommands, "build", _build, "Download, export or compile the pipeline's models")
    parser.add_argument("--dry-run", action="store_true", help="print the commands without running them")


def _build(arguments: argparse.Namespace) -> None:
    from triton_rag.engines.fitness import check_fitness
    from triton_rag.gpus import check_driver, visible_gpus
    from triton_rag.launch.preparation import preparations
    from triton_rag.models.shape import shape_at_hand

    pipeline = pipeline_of(arguments)
    if pipeline.llm.gpus and not pipeline.llm.python and not arguments.dry_run:
        check_driver()
    # A dry run downloads nothing.
    if pipeline.llm.gpus and (shape_at_hand(pipeline.llm) or not arguments.dry_run):
        check_fitness(pipeline.llm, visible_gpus())
    done = []
    for step in preparations(pipeline):
        if not arguments.json:
            print(step.command, flush=True)
        folder = None if arguments.dry_run else str(step.run())
        done.append({"model": step.role, "command": step.command, "folder": folder})
    if arguments.json:
        print_json(done)

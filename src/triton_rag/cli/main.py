"""Parses the command line, and turns failures into one message and a non-zero exit."""

import argparse
import atexit
import gc
import importlib
import io
import sys
from typing import Any

from triton_rag.errors import RagError

# Each of these modules has a function `register(subcommands)`.
_COMMAND_MODULES = [
    "indexing",
    "releases",
    "backup",
    "extracting",
    "serving",
    "querying",
    "documents",
    "keys",
    "questions",
    "building",
    "doctor",
    "checking",
    "evaluating",
    "benchmarking",
]
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="triton-rag", description="Answer questions from your documents on one Triton server."
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in _COMMAND_MODULES:
        importlib.import_module(f"triton_rag.cli.{name}").register(subcommands)
    return parser


class _Parser(argparse.ArgumentParser):
    """Refuses abbreviated flags, whose meaning a new flag would change. Subcommands get this class too."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(version("triton-rag"))
        parser.exit()


def main(argv: list[str] | None = None) -> None:
    # Documents are Unicode whatever the locale says.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Collecting garbage among the imported modules, at first and at exit, took a third of a short command.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    arguments = build_parser().parse_args(argv)
    try:
        arguments.run(arguments)
    except BrokenPipeError:
        sys.exit(141)
    except (RagError, OSError) as error:
        sys.exit(f"triton-rag: {error}")
    except ModuleNotFoundError as error:
        sys.exit(
            f"triton-rag: this command needs {error.name}; install triton-rag[cpu] or run `make install`"
        )
    except KeyboardInterrupt:
        sys.exit(130)

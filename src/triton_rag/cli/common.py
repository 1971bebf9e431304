"""Helpers that every subcommand shares."""

import argparse
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from triton_rag.settings.pipeline import Pipeline

Subcommands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_command(
    subcommands: Subcommands,
    name: str,
    run: Callable[[argparse.Namespace], None],
    summary: str,
    *,
    prints_results: bool = True,
) -> argparse.ArgumentParser:
    parser = subcommands.add_parser(name, help=summary, description=summary)
    parser.add_argument("--pipeline", default="cpu", metavar="NAME|FILE", help="default: cpu")
    if prints_results:
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(run=run)
    return parser


def pipeline_of(arguments: argparse.Namespace, overrides: dict[str, Any] | None = None) -> "Pipeline":
    """Every command's module is imported at start-up, so each imports what is slow only when it runs."""
    from triton_rag.settings.pipeline import load_pipeline

    return load_pipeline(arguments.pipeline or "cpu", overrides)


def print_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))


def print_table(rows: list[list[str]]) -> None:
    """Prints aligned columns. Unlike rich's tables, it never wraps or cuts a cell that a script may read."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return count

"""The `extract` command, which shows what the index would read from a file."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

from triton_rag.cli.common import Subcommands, add_command, pipeline_of, print_json
from triton_rag.errors import RagError


def register(subcommands: Subcommands) -> None:
    parser = add_command(subcommands, "extract", _extract, "Print the text that would be indexed")
    parser.add_argument("file", type=Path, metavar="FILE")


def _extract(arguments: argparse.Namespace) -> None:
    from triton_rag.documents.model import Problem
    from triton_rag.documents.parsing import extract

    documents, found = [], 0
    for item in extract(arguments.file, pipeline_of(arguments).documents):
        if isinstance(item, Problem):
            print(f"triton-rag: {item.id}: {item.cause}", file=sys.stderr)
            continue
        if arguments.json:
            documents.append({name: value for name, value in asdict(item).items() if name != "data"})
        else:
            print("\n" + item.text if found else item.text)
        found += 1
    if not found:
        raise RagError(f"{arguments.file}: no text")
    if arguments.json:
        print_json(documents)

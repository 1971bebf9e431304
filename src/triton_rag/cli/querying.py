"""`ask` and `search`. They need only the package's base dependencies."""

import argparse
import contextlib
import json
import os
import signal
import sys
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, get_args

from triton_rag.cli.common import Subcommands, add_command, pipeline_of
from triton_rag.errors import RagError
from triton_rag.protocol.options import Effort
from triton_rag.text.controls import CONTROL, escape_controls

if TYPE_CHECKING:
    from pydantic import BaseModel

    from triton_rag.client.clients import Client
    from triton_rag.client.results import Chunk, Details, Source

_KEY_VARIABLE = "TRITON_RAG_KEY"
_CUT_SHORT = {"length": "reached its token limit", "timeout": "ran out of time", "cancelled": "was cancelled"}
_STEPS = {"search": "Searching for", "list": "Listing the documents that mention", "table": "Querying"}
_PREVIEW_CHARS = 400


def register(subcommands: Subcommands) -> None:
    for name, run, summary in (
        ("ask", _ask, "Ask a running server, and list the answer's sources"),
        ("search", _search, "List a running server's best passages for a question"),
    ):
        parser = add_command(subcommands, name, run, summary)
        parser.add_argument("question", type=as_utf8, metavar="QUESTION")
        parser.add_argument(
            "--url", help="Triton's HTTP or gRPC address, or the gateway's; default: the pipeline's"
        )
        parser.add_argument("--key", help=f"for the gateway; default: ${_KEY_VARIABLE}")
        parser.add_argument("--explain", action="store_true", help="show why the result came out as it did")
        parser.add_argument("--collection", metavar="C")
        parser.add_argument("--filter", metavar="JSON", help='such as \'{"team": "storage"}\'')
        if name == "ask":
            parser.add_argument("--effort", choices=get_args(Effort), help="whether to search again")


def _ask(arguments: argparse.Namespace) -> None:
    # So that `kill` cancels the request, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = _options(arguments) | {"effort": arguments.effort}
    with connect(arguments) as client:
        if arguments.json:
            print_result(client.ask(arguments.question, **options))
            return
        with contextlib.closing(client.stream(arguments.question, progress=True, **options)) as chunks:
            _print_answer(chunks)


def _search(arguments: argparse.Namespace) -> None:
    with connect(arguments) as client:
        found = client.search(arguments.question, **_options(arguments))
    if arguments.json:
        print_result(found)
        return
    for source in found.sources:
        text = " ".join(printable(source.text).split())
        preview = text if len(text) <= _PREVIEW_CHARS else f"{text[:_PREVIEW_CHARS]}…"
        print(f"{_label(source, found.sources)}  score {source.score:.2f}")
        print(textwrap.fill(preview, 100, initial_indent="    ", subsequent_indent="    "), end="\n\n")
    if not found.sources:
        print("No passage was found.")
    _print_notes(found.details)


def _print_answer(chunks: "Iterable[Chunk]") -> None:
    sources: list[Source] = []
    response = ""
    for chunk in chunks:
        if step := chunk.step:
            table = f"{step['doc_id']}:" if "doc_id" in step else ""
            print(*printable(f"{_STEPS[step['tool']]} {table} {step['query']}").split(), file=sys.stderr)
        sources, response = chunk.sources or sources, response + chunk.response
        print(printable(chunk.response), end="\n" if chunk.details else "", flush=True)
        if chunk.details:
            _print_notes(chunk.details, response)
    if sources:
        print("\nSources:", *(_label(source, sources) for source in sources), sep="\n")


def _print_notes(details: "Details", response: str = "") -> None:
    if reason := _CUT_SHORT.get(details.finish_reason):
        print(f"The answer {reason}.", file=sys.stderr)
    if details.warning and details.warning not in response:
        print(f"Warning: {printable(details.warning)}", file=sys.stderr)
    if details.closest:
        names = (
            " ".join(printable(f"{each['title']} ({each['doc_id']})").split()) for each in details.closest
        )
        print("\nClosest documents:", *names, sep="\n")
    elif details.unsupported:
        statements = (
            textwrap.indent(printable(response[start:end]), "  ! ") for start, end in details.unsupported
        )
        print("The confidence is low. The sources do not support:", *statements, sep="\n", file=sys.stderr)
    elif details.checks and details.checks["verdict"] == "unreadable":
        print("The confidence is low: answers in this language cannot be checked.", file=sys.stderr)
    elif details.confidence == "low":
        print("The confidence is low: the sources may not hold the answer.", file=sys.stderr)
    if details.explain:
        _print_explanation(details.explain, details.checks or {})


def _print_explanation(explanation: dict[str, Any], checks: dict[str, Any]) -> None:
    lines = [
        "",
        *(f"Searched for: {text}" for text in explanation["searched_for"]),
        f"Need: {explanation['need']}",
    ]
    lines += [f"Verdict: {explanation['verdict']}"] if "verdict" in explanation else []
    lines += [f"Checks, {name}: {value}" for name, value in checks.items() if value is not None]
    lines += [f"Held back: {explanation['held_back']}"] if explanation.get("held_back") else []
    lines.append("  score  relevance  passage")
    for each in explanation["candidates"]:
        relevance = "-" if each["relevance"] is None else f"{each['relevance']:.1f}"
        place = " ".join(f"{each['doc_id']} {each['heading']} ({each['start']}-{each['end']})".split())
        reason = f": {each['reason']}" if "reason" in each else ""
        lines.append(
            f"{'*' if each.get('sent') else ' '} {each['score']:5.2f}  {relevance:>9}  {place}{reason}"
        )
    print(printable("\n".join(lines)), file=sys.stderr)


def print_result(result: "BaseModel") -> None:
    print(escape_controls(result.model_dump_json(indent=2)))


def printable(text: str) -> str:
    return CONTROL.sub("", text.replace("\u2028", "\n").replace("\u2029", "\n"))


def _label(source: "Source", sources: "list[Source]") -> str:
    """Names a source. Its heading tells it from the others of the same document."""
    title, page = source.title, f", page {source.page}" if source.page else ""
    if source.heading not in ("", title) and sum(other.doc_id == source.doc_id for other in sources) > 1:
        title = f"{title} > {source.heading.removeprefix(f'{title} > ')}"
    title = source.query or title
    old = ", superseded" if source.superseded else ""
    return " ".join(printable(f"[{source.n}] {title} ({source.doc_id}{page}{old})").split())


def connect(arguments: argparse.Namespace) -> "Client":
    from triton_rag.client.clients import Client

    key = arguments.key or os.environ.get(_KEY_VARIABLE)
    if arguments.url:
        return Client(arguments.url, key)
    pipeline = pipeline_of(arguments)
    grpc_url = f"grpc://{pipeline.server.address(pipeline.server.grpc_port)}"
    return Client(pipeline.gateway.url if key else grpc_url, key)


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    try:
        conditions = json.loads(as_utf8(arguments.filter)) if arguments.filter else None
    except (ValueError, RecursionError) as error:
        raise RagError(f"""--filter must be JSON like '{{"team": "storage"}}': {error}""") from None
    return {"collection": arguments.collection, "filter": conditions, "explain": arguments.explain or None}


def as_utf8(argument: str) -> str:
    """Under an ASCII locale, the other bytes of an argument arrive as surrogates."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")

"""The `index` command."""

import argparse
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from triton_rag.cli.common import Subcommands, add_command, at_least, pipeline_of, print_json
from triton_rag.cli.releases import collection_names, one_line, shared_store
from triton_rag.errors import RagError

if TYPE_CHECKING:
    from triton_rag.ingest.build import BuildSummary

# The release is live, but part of it is out of date.
_STALE_STATUS = 3


def register(subcommands: Subcommands) -> None:
    index = add_command(subcommands, "index", _index, "Make a collection mirror these sources")
    index.add_argument(
        "paths",
        nargs="*",
        metavar="SOURCE",
        help="a path, s3://BUCKET/PREFIX, a git URL or rclone:REMOTE:PATH; default: the recorded ones",
    )
    index.add_argument("--add", action="store_true", help="keep the recorded sources too")
    index.add_argument(
        "--exclude", action="append", default=[], metavar="GLOB", help="leave these out, as in .gitignore"
    )
    index.add_argument("--watch", action="store_true", help="keep running, and follow the sources' changes")
    index.add_argument(
        "--interval",
        type=at_least(1),
        default=60,
        metavar="SECONDS",
        help="how often --watch looks at buckets, repositories and network drives; default: 60",
    )
    index.add_argument("--collection", metavar="C", help="default: `default`")
    index.add_argument(
        "--force", action="store_true", help="allow removing a source, or over 20%% of the documents"
    )
    index.add_argument(
        "--gate", type=Path, metavar="QUESTIONS", help="hold back a release that does worse on these"
    )
    index.add_argument("--compact", action="store_true", help="merge all segments, dropping deleted text")
    index.add_argument("--ray", metavar="ADDRESS", help="parse and embed on the Ray cluster at HOST:PORT")
    # Left out, it means `cpu`, but never changes a collection's encoder or document settings.
    index.set_defaults(pipeline=None)


def _index(arguments: argparse.Namespace) -> None:
    from triton_rag.ingest.build import build_index
    from triton_rag.store.listing import DEFAULT, choose_collection

    pipeline = pipeline_of(arguments)
    collection, gate, shared = arguments.collection, None, shared_store(pipeline)
    if collection is None:
        names = [] if arguments.paths and not arguments.add else collection_names(shared)
        collection = choose_collection(None, names) if names else DEFAULT
    if arguments.gate:
        from triton_rag.evaluation.quality.gate import quality_gate

        gate = quality_gate(pipeline, arguments.gate)
    build = partial(
        build_index,
        pipeline,
        collection,
        arguments.paths,
        exclude=arguments.exclude,
        force=arguments.force,
        keep_settings=arguments.pipeline is None,
        compact=arguments.compact,
        gate=gate,
        shared=shared,
        ray=arguments.ray,
    )
    summary = build(add=arguments.add, show_progress=True)
    _report(summary, arguments)
    _warn_of_other_encoders(summary)
    if arguments.watch:
        # With `add`, a source that another command records meanwhile is not dropped again.
        _watch(partial(build, add=True), summary, arguments)
    elif summary.stale:
        print(
            f"triton-rag: {summary.stale:,} document(s) keep their old text, as their files cannot be read",
            file=sys.stderr,
        )
        sys.exit(_STALE_STATUS)


def _warn_of_other_encoders(summary: "BuildSummary") -> None:
    from triton_rag.search.catalog import live_manifests

    encoders = {name: manifest.encoder for name, manifest in live_manifests().items()}
    ours = encoders.get(summary.collection)
    if ours and (others := [name for name, each in encoders.items() if each.fingerprint != ours.fingerprint]):
        print(
            f"Warning: {len(others):,} other collection(s), such as {others[0]!r}, have another encoder. "
            "A server has one, and serves only its collections; index them all with one --pipeline",
            file=sys.stderr,
        )


def _watch(build: Callable[[], "BuildSummary"], last: "BuildSummary", arguments: argparse.Namespace) -> None:
    """Builds after each change, and prints only what is new. A build that fails leaves the live release."""
    from triton_rag.ingest.sources.watching import changes

    print("Watching for changes; press Ctrl-C to stop", file=sys.stderr)
    failure = None
    for _ in changes(last.sources, arguments.interval):
        try:
            summary = build()
        except (RagError, OSError) as error:
            if str(error) != failure:
                print(f"triton-rag: {error}", file=sys.stderr)
            failure = str(error)
            continue
        if summary.published or failure or summary.skipped != last.skipped:
            _report(summary, arguments)
        last, failure = summary, None


def _report(summary: "BuildSummary", arguments: argparse.Namespace) -> None:
    import msgspec

    if not arguments.json:
        _print_summary(summary)
    elif arguments.watch:
        print(json.dumps(msgspec.to_builtins(summary), ensure_ascii=False))
    else:
        print_json(msgspec.to_builtins(summary))
    sys.stdout.flush()


def _print_summary(summary: "BuildSummary") -> None:
    for problem in summary.skipped:
        print(one_line(f"Skipped {problem.id}: {problem.cause}"))
    for problem in summary.warnings:
        print(one_line(f"Indexed in part {problem.id}: {problem.cause}"))
    if summary.unsupported:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in summary.unsupported.items())
        print(one_line(f"Unsupported files: {counts}"))
    print(
        f"{summary.added:,} added, {summary.changed:,} changed, {summary.removed:,} removed, "
        f"{len(summary.skipped):,} skipped in {summary.seconds:.1f} s "
        f"(files read: {summary.files_read:,}, passages embedded: {summary.passages_embedded:,})"
    )
    state = "is live" if summary.published else "stays live, as nothing changed"
    print(
        f"Release {summary.release} of collection {summary.collection} {state} "
        f"(documents: {summary.documents:,}, passages: {summary.passages:,}, "
        f"index: {summary.index.kind}, recall@10: {summary.index.recall:.3f})"
    )

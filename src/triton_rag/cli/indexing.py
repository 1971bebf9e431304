"""The commands that manage an index: `index`, `releases`, `rollback` and `purge`."""

import argparse
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from triton_rag.cli.common import Subcommands, add_command, print_json, print_table
from triton_rag.settings.pipeline import Pipeline, load_pipeline

if TYPE_CHECKING:
    from triton_rag.index.sharing.store import SharedStore
    from triton_rag.index.storage.collection import CollectionFolder
    from triton_rag.index.storage.history import ListedRelease
    from triton_rag.ingest.build import BuildSummary

_ONLY_ONE = "default: `default`, or the only one there is"


def register(subcommands: Subcommands) -> None:
    index = add_command(subcommands, "index", _index, "Make a collection mirror these files and folders")
    index.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="default: the recorded ones")
    index.add_argument("--collection", metavar="C", help="default: `default`")
    index.add_argument("--force", action="store_true", help="allow removing over 20%% of the documents")
    index.add_argument(
        "--gate", type=Path, metavar="QUESTIONS", help="hold back a release that does worse on these"
    )
    index.add_argument("--compact", action="store_true", help="merge all segments, dropping deleted text")
    index.add_argument("--ray", metavar="ADDRESS", help="parse and embed on the Ray cluster at HOST:PORT")
    releases = add_command(subcommands, "releases", _releases, "List the releases of the index")
    releases.add_argument("--collection", metavar="C", help="default: all of them")
    rollback = add_command(subcommands, "rollback", _rollback, "Make the previous release live")
    rollback.add_argument("--collection", metavar="C", help=_ONLY_ONE)
    purge = add_command(subcommands, "purge", _purge, "Erase a document from every release")
    purge.add_argument("document", metavar="DOC", help="the document's id")
    purge.add_argument("--collection", metavar="C", help=_ONLY_ONE)


def _index(arguments: argparse.Namespace) -> None:
    import msgspec

    from triton_rag.index.storage.collection import DEFAULT, choose_collection
    from triton_rag.ingest.build import build_index

    pipeline = load_pipeline(arguments.pipeline)
    collection, gate, shared = arguments.collection, None, _shared_store(pipeline)
    if collection is None:
        names = [] if arguments.paths else _names(shared)
        collection = choose_collection(None, names) if names else DEFAULT
    if arguments.gate:
        from triton_rag.evaluation.quality.gate import quality_gate

        gate = quality_gate(pipeline, arguments.gate)
    summary = build_index(
        pipeline,
        collection,
        arguments.paths,
        force=arguments.force,
        compact=arguments.compact,
        gate=gate,
        show_progress=True,
        shared=shared,
        ray=arguments.ray,
    )
    if arguments.json:
        print_json(msgspec.to_builtins(summary))
    else:
        print_summary(summary)


def print_summary(summary: "BuildSummary") -> None:
    for problem in summary.skipped:
        print(_one_line(f"Skipped {problem.id}: {problem.cause}"))
    if summary.unsupported:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in summary.unsupported.items())
        print(_one_line(f"Unsupported files: {counts}"))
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


def _releases(arguments: argparse.Namespace) -> None:
    from triton_rag.index.sharing.writer import list_shared_releases
    from triton_rag.index.storage.collection import CollectionFolder, choose_collection
    from triton_rag.index.storage.history import list_releases

    shared = _shared_store(load_pipeline(arguments.pipeline))
    names, rows = _names(shared), []
    for name in names if arguments.collection is None else [choose_collection(arguments.collection, names)]:
        listed = list_shared_releases(shared, name) if shared else list_releases(CollectionFolder(name))
        rows += [_describe(release) for release in listed]
    if arguments.json:
        print_json(rows)
    elif rows:
        _print_releases(rows)
    else:
        print("There is no index yet; run `triton-rag index FOLDER`")


def _describe(release: "ListedRelease") -> dict[str, Any]:
    row = {"collection": release.collection, "id": release.id, "live": release.live}
    if (manifest := release.manifest) is None:
        return row | {"problem": "corrupt, or of a newer format"}
    return row | {
        "created": datetime.fromtimestamp(manifest.created).astimezone().isoformat(timespec="seconds"),
        "documents": manifest.documents,
        "passages": manifest.passages,
        "index": manifest.index.kind,
        "recall": manifest.index.recall,
        "encoder": manifest.encoder.name,
    }


def _print_releases(rows: list[dict[str, Any]]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    marked = [row | {"live": "live" if row["live"] else ""} for row in rows]
    cells = [[str(row.get(name, "")) for name in columns] for row in marked]
    print_table([[name.upper() for name in columns], *cells])


def _rollback(arguments: argparse.Namespace) -> None:
    from triton_rag.ingest.rollback import roll_back

    live = roll_back(_existing(arguments), load_pipeline(arguments.pipeline))
    if arguments.json:
        print_json({"collection": live.collection, "release": live.id})
    else:
        print(f"Release {live.id} of collection {live.collection} is live again")


def _purge(arguments: argparse.Namespace) -> None:
    import msgspec

    from triton_rag.ingest.purge import purge_document

    summary = purge_document(_existing(arguments), arguments.document)
    if arguments.json:
        print_json(msgspec.to_builtins(summary))
        return
    for old, new in summary.replaced.items():
        print(f"Release {old} held it, and is replaced by {new}")
    for release_id in summary.deleted:
        print(f"Release {release_id} was corrupt, and is deleted")
    print(_one_line(f"{summary.document} is erased from collection {summary.collection}."))
    if summary.replaced:
        print("Remove it from the sources too, or the next `triton-rag index` adds it again.")


def _shared_store(pipeline: Pipeline) -> "SharedStore | None":
    from triton_rag.index.sharing.store import SharedStore

    return SharedStore(pipeline.index.shared) if pipeline.index.shared else None


def _names(shared: "SharedStore | None") -> list[str]:
    from triton_rag.index.storage.collection import collection_folders

    return sorted({*collection_folders(), *(shared.collections() if shared else ())})


def _existing(arguments: argparse.Namespace) -> "CollectionFolder":
    from triton_rag.index.sharing.writer import SharedCollection
    from triton_rag.index.storage.collection import CollectionFolder, choose_collection

    shared = _shared_store(load_pipeline(arguments.pipeline))
    name = choose_collection(arguments.collection, _names(shared))
    return SharedCollection(name, shared) if shared else CollectionFolder(name)


def _one_line(text: str) -> str:
    """Escapes line breaks and terminal control codes, which file names may hold."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

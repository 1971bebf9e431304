"""The commands that manage what is indexed already: `status`, `releases`, `rollback` and `purge`."""

import argparse
from datetime import datetime
from typing import TYPE_CHECKING, Any

from triton_rag.cli.common import Subcommands, add_command, pipeline_of, print_json, print_table

if TYPE_CHECKING:
    from triton_rag.settings.pipeline import Pipeline
    from triton_rag.store.collection import CollectionFolder
    from triton_rag.store.manifest import Manifest
    from triton_rag.store.sharing.store import SharedStore
    from triton_rag.store.state import State

_ONLY_ONE = "default: `default`, or the only one there is"


def register(subcommands: Subcommands) -> None:
    releases = add_command(subcommands, "releases", _releases, "List the releases of the index")
    releases.add_argument("--collection", metavar="C", help="default: all of them")
    status = add_command(
        subcommands, "status", _status, "Show each collection's last sync and unreadable files"
    )
    status.add_argument("--collection", metavar="C", help="default: all of them")
    rollback = add_command(subcommands, "rollback", _rollback, "Make the previous release live")
    rollback.add_argument("--collection", metavar="C", help=_ONLY_ONE)
    purge = add_command(subcommands, "purge", _purge, "Erase a document from every release")
    purge.add_argument("document", metavar="DOC", help="the document's id")
    purge.add_argument("--collection", metavar="C", help=_ONLY_ONE)


def _states(arguments: argparse.Namespace) -> dict[str, "State"]:
    from triton_rag.store.collection import CollectionFolder
    from triton_rag.store.listing import choose_collection

    shared = shared_store(pipeline_of(arguments))
    names = collection_names(shared)
    names = names if arguments.collection is None else [choose_collection(arguments.collection, names)]
    return {name: shared.state(name) if shared else CollectionFolder(name).snapshot() for name in names}


def _status(arguments: argparse.Namespace) -> None:
    rows: list[dict[str, Any]] = [
        {
            "collection": name,
            "last_sync": state.sync.time and _local_time(state.sync.time),
            "problem_count": state.sync.problem_count,
            "problems": [{"id": problem.id, "cause": problem.cause} for problem in state.sync.problems],
        }
        for name, state in _states(arguments).items()
    ]
    if arguments.json:
        return print_json(rows)
    for row in rows:
        print(
            f"{row['collection']}: last sync {row['last_sync'] or 'never'}, problems: {row['problem_count']}"
        )
        for problem in row["problems"]:
            print(one_line(f"  {problem['id']}: {problem['cause']}"))


def _releases(arguments: argparse.Namespace) -> None:
    rows = [
        {"collection": name, "id": each.id, "live": each is state.live} | _describe(state.with_uploads(each))
        for name, state in _states(arguments).items()
        for each in sorted(state.releases, key=lambda each: -each.number)
    ]
    if arguments.json:
        print_json(rows)
    elif rows:
        _print_releases(rows)
    else:
        print("There is no index yet; run `triton-rag index FOLDER`")


def _local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def _describe(manifest: "Manifest") -> dict[str, Any]:
    return {
        "created": _local_time(manifest.created),
        "documents": manifest.documents,
        "passages": manifest.passages,
        "index": manifest.index.kind,
        "recall": manifest.index.recall,
        "encoder": manifest.encoder.name,
    }


def _print_releases(rows: list[dict[str, Any]]) -> None:
    marked = [row | {"live": "live" if row["live"] else ""} for row in rows]
    print_table([[name.upper() for name in rows[0]], *(list(map(str, row.values())) for row in marked)])


def _rollback(arguments: argparse.Namespace) -> None:
    from triton_rag.ingest.rollback import roll_back

    live = roll_back(_existing(arguments), pipeline_of(arguments))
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
    if summary.logged_questions:
        print(f"{summary.logged_questions:,} logged question(s) drew on it, and are erased")
    print(one_line(f"{summary.document} is erased from collection {summary.collection}."))
    if summary.replaced:
        print("Remove it from the sources too, or the next `triton-rag index` adds it again.")


def shared_store(pipeline: "Pipeline") -> "SharedStore | None":
    from triton_rag.store.sharing.store import SharedStore

    return SharedStore(pipeline.index.shared) if pipeline.index.shared else None


def collection_names(shared: "SharedStore | None") -> list[str]:
    from triton_rag.store.listing import collection_folders

    return sorted({*collection_folders(), *(shared.collections() if shared else ())})


def _existing(arguments: argparse.Namespace) -> "CollectionFolder":
    from triton_rag.store.listing import choose_collection
    from triton_rag.store.sharing.writer import open_collection

    shared = shared_store(pipeline_of(arguments))
    name = choose_collection(arguments.collection, collection_names(shared))
    return open_collection(name, shared)


def one_line(text: str) -> str:
    """Escapes line breaks and terminal control codes, which file names may hold."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

"""The `backup` command, which copies the home to a new folder that is itself a home."""

import argparse
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from triton_rag.cli.common import Subcommands, add_command, pipeline_of, print_json
from triton_rag.cli.releases import collection_names, shared_store
from triton_rag.errors import RagError

if TYPE_CHECKING:
    from triton_rag.settings.pipeline import Pipeline


def register(subcommands: Subcommands) -> None:
    parser = add_command(subcommands, "backup", _backup, "Copy the collections, keys and question log")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="it must not exist yet")


def _backup(arguments: argparse.Namespace) -> None:
    from triton_rag.store.backup import verify_live
    from triton_rag.store.disk import Corrupt, sync
    from triton_rag.store.listing import collection_folders

    pipeline, target = pipeline_of(arguments), arguments.folder.absolute()
    if target.exists():
        raise RagError(f"{target} exists; name a new folder for each backup")
    target.parent.mkdir(parents=True, exist_ok=True)
    # Only its owner may read this folder, and it gets its name only once it is whole.
    with tempfile.TemporaryDirectory(prefix=f"{target.name}.unfinished-", dir=target.parent) as unfinished:
        _copy_collections(pipeline, Path(unfinished))
        files = _copy_keys_and_questions(Path(unfinished))
        Path(unfinished).rename(target)
    sync(target.parent)
    collections, corrupt = collection_folders(target), []
    for name, folder in collections.items():
        try:
            verify_live(folder)
        except Corrupt:
            corrupt.append(name)
    if arguments.json:
        print_json(
            {"folder": str(target), "collections": list(collections), "files": files, "corrupt": corrupt}
        )
    else:
        print(f"Backed up {', '.join([f'{len(collections):,} collection(s)', *files])} to {target}")
    if corrupt:
        raise RagError(
            f"these collections fail their checksums, so keep an older backup: {', '.join(corrupt)}"
        )


def _copy_collections(pipeline: "Pipeline", backup: Path) -> None:
    from triton_rag import paths
    from triton_rag.store.backup import copy_collection
    from triton_rag.store.collection import CollectionFolder, collections_root
    from triton_rag.store.disk import sync
    from triton_rag.store.sharing.writer import SharedCollection

    shared = shared_store(pipeline)
    if not (names := collection_names(shared)):
        raise RagError(f"{paths.home()} holds no collection; check TRITON_RAG_HOME and --pipeline")
    collections_root(backup).mkdir()
    in_the_store = shared.state_numbers() if shared else {}
    for name in names:
        if shared and name in in_the_store:
            # This brings the local copy up to date with the store, or erases it if it was deleted there.
            with SharedCollection(name, shared).writing():
                pass
        copy_collection(CollectionFolder(name), CollectionFolder(name, backup))
    sync(collections_root(backup))


def _copy_keys_and_questions(backup: Path) -> list[str]:
    """Returns the names of the files that there were to copy."""
    from triton_rag.feedback.log import QuestionLog
    from triton_rag.gateway.auth.keys import key_file
    from triton_rag.store.disk import sync

    if key_file().exists():
        sync(Path(shutil.copy(key_file(), backup)))
    if (log := QuestionLog().file).exists():
        (copy := QuestionLog(backup).file).touch(mode=0o600)
        try:
            with closing(sqlite3.connect(log)) as source, closing(sqlite3.connect(copy)) as target:
                source.backup(target)
        except sqlite3.Error as error:
            raise RagError(f"cannot copy {log}: {error}") from None
    sync(backup)
    return sorted(path.name for path in backup.iterdir() if path.is_file())

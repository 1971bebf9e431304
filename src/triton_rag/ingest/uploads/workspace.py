"""Temporary folders on the index's disk, for work that holds no lock on a collection."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from triton_rag.store.disk import remove_tree

_FOLDER = ".incoming"


@contextmanager
def workspace(collections: Path) -> Iterator[Path]:
    """Yields an empty folder, and removes it afterwards. A lock on it shows that its process is alive."""
    remove_abandoned(collections)
    folder = collections / _FOLDER / secrets.token_hex(8)
    with ExitStack() as held:
        # This keeps the new folder from being taken for abandoned before it is locked.
        with _locked(folder.parent):
            folder.mkdir()
            held.enter_context(_locked(folder))
        held.callback(remove_tree, folder)
        yield folder


def remove_abandoned(collections: Path) -> None:
    (root := collections / _FOLDER).mkdir(parents=True, exist_ok=True)
    with _locked(root):
        for folder in root.iterdir():
            with suppress(BlockingIOError, FileNotFoundError), _locked(folder, fcntl.LOCK_NB):
                remove_tree(folder)


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    """Locks the folder itself, which needs no room on the disk."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)

"""Temporary folders on the index's disk. A lock on a folder shows that a running process needs it."""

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
    """Yields an empty folder, and removes it afterwards."""
    remove_abandoned(collections)
    folder = collections / _FOLDER / secrets.token_hex(8)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        # This keeps the new folder from being taken for abandoned before it is locked.
        with locked(folder.parent, fcntl.LOCK_SH):
            folder.mkdir()
            held.enter_context(locked(folder, fcntl.LOCK_SH))
        held.callback(remove_tree, folder)
        yield folder


def remove_abandoned(collections: Path) -> None:
    with suppress(FileNotFoundError):
        with locked(root := collections / _FOLDER, fcntl.LOCK_EX):
            folders = list(root.iterdir())
        for folder in folders:
            remove_unless_locked(folder)


def remove_unless_locked(folder: Path) -> None:
    with suppress(BlockingIOError, FileNotFoundError), locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
        # It is renamed first, so that a folder under a segment's name is always whole.
        remove_tree(folder.rename(folder.with_name(f"old-{secrets.token_hex(4)}")))


@contextmanager
def locked(folder: Path, mode: int) -> Iterator[None]:
    """Locks the folder itself, which needs no room on the disk."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)

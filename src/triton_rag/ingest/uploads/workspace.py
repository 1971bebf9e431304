"""Temporary folders on the index's disk, for work that holds no lock on a collection."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from triton_rag.index.storage.disk import LOCK_POLL_SECONDS, remove_tree


@contextmanager
def workspace(collections: Path) -> Iterator[Path]:
    """Yields an empty folder, and removes it afterwards. Its lock shows that its process is alive."""
    remove_abandoned(collections)
    with _taking_turns(collections) as root:
        (folder := root / secrets.token_hex(8)).mkdir()
        (in_use := FileLock(folder / "lock", thread_local=False)).acquire()
    try:
        (folder / "work").mkdir()
        yield folder / "work"
    finally:
        remove_tree(folder / "work")
        in_use.release()
        remove_abandoned(collections)


def remove_abandoned(collections: Path) -> None:
    with _taking_turns(collections) as root:
        for folder in filter(Path.is_dir, root.iterdir()):
            with suppress(Timeout):
                with FileLock(folder / "lock", blocking=False):
                    remove_tree(folder / "work")
                remove_tree(folder)


@contextmanager
def _taking_turns(collections: Path) -> Iterator[Path]:
    """Keeps a new folder from being taken for abandoned before it has its lock."""
    (root := collections / ".incoming").mkdir(parents=True, exist_ok=True)
    with FileLock(root / "lock").acquire(poll_interval=LOCK_POLL_SECONDS):
        yield root

"""Copies a collection as it is at one moment, while servers and commands go on using it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from triton_rag.index.storage.collection import CollectionFolder
from triton_rag.index.storage.disk import file_stamp, sync
from triton_rag.index.storage.manifest import verify
from triton_rag.index.storage.segment import verify_segment

# Caches and work in progress. Without `shared.json`, a restored collection belongs to no shared store.
_LEFT_OUT = {"fetched", "embeddings", "scratch", "shared.json"}


def copy_collection(source: CollectionFolder, target: CollectionFolder) -> None:
    """Copies nearly everything with no lock, so that writers wait only while what has changed is copied."""
    copied: dict[Path, object] = {}

    def catch_up(name: Path) -> None:
        if copied.get(name) != (stamp := file_stamp(source.path / name)):
            (target.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source.path / name, target.path / name)
            copied[name] = stamp

    for name in _files(source.path):
        with suppress(FileNotFoundError):
            catch_up(name)
    with source.frozen():
        names = _files(source.path)
        for name in names:
            catch_up(name)
    for parent, _, files in os.walk(target.path, topdown=False):
        for file in (Path(parent, each) for each in files):
            sync(file) if file.relative_to(target.path) in names else file.unlink()
        sync(Path(parent))
        with suppress(OSError):  # Only an empty folder is removed.
            Path(parent).rmdir()


def verify_live(folder: CollectionFolder) -> None:
    """Raises Corrupt unless the live release and the uploads match their checksums."""
    if pointer := folder.pointer():
        verify(folder.release(pointer.release))
        for segment in pointer.uploads.segments:
            verify_segment(folder.path / segment.path)


def _files(top: Path) -> set[Path]:
    """Lists what a backup holds, by paths below the collection's folder."""
    found = set()
    for parent, folders, files in os.walk(top, onerror=_raise_unless_missing):
        if parent == str(top):
            folders[:] = set(folders) - _LEFT_OUT
            files = [name for name in set(files) - _LEFT_OUT if not name.endswith("lock")]
        found |= {Path(parent, name).relative_to(top) for name in files}
    return found


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error

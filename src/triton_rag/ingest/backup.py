"""Copies a collection as it is at one moment, while servers and commands go on using it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from triton_rag.ingest.uploads.originals import verify_original
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.disk import file_stamp, files_below, sync
from triton_rag.store.manifest import verify
from triton_rag.store.segment import verify_segment

# Caches and work in progress. Without `shared.json`, a restored collection belongs to no shared store.
_LEFT_OUT = {"fetched", "embeddings", "scratch", "creating", "shared.json"}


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
            if file.relative_to(target.path) in names:
                sync(file)
            else:
                file.unlink()
        sync(Path(parent))
        with suppress(OSError):  # Only an empty folder is removed.
            Path(parent).rmdir()


def verify_live(folder: CollectionFolder) -> None:
    """Raises Corrupt unless the live release and the uploads, with their originals, match their checksums."""
    if pointer := folder.pointer():
        verify(folder.release(pointer.release))
        for segment in pointer.uploads.segments:
            verify_segment(folder.path / segment.path)
        with Contents(folder.path, pointer.uploads.segments) as uploads:
            for file in uploads.files():
                verify_original(uploads.original(file))


def _files(top: Path) -> set[Path]:
    """Lists what a backup holds, by paths below the collection's folder."""
    kept = [path for path in top.iterdir() if path.name not in _LEFT_OUT and not path.name.endswith("lock")]
    nested = {Path(folder.name, name) for folder in kept if folder.is_dir() for name in files_below(folder)}
    return nested | {Path(file.name) for file in kept if file.is_file()}

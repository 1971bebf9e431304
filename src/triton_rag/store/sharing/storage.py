"""Stores named files in a mounted folder or a bucket. Every failure is an OSError."""

import os
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from triton_rag.errors import RagError
from triton_rag.store.disk import sync


class Storage(Protocol):
    def names(self, folder: str) -> list[str]:
        """Lists every file below the folder, by its path relative to the folder."""

    def read(self, name: str) -> bytes: ...

    def download(self, name: str, target: Path) -> None: ...

    def upload(self, source: Path, name: str) -> None: ...

    def create(self, data: bytes, name: str) -> None:
        """Creates a file atomically. Raises FileExistsError if the name is taken."""

    def delete(self, names: Sequence[str]) -> None: ...


def open_storage(location: str) -> Storage:
    if not location.startswith("s3://"):
        return _Folder(Path(location))
    try:
        from triton_rag.store.sharing.bucket import Bucket
    except ModuleNotFoundError as error:
        raise RagError(f"index.shared = {location!r} needs {error.name}; install triton-rag[s3]") from None
    return Bucket(location)


class _Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def names(self, folder: str) -> list[str]:
        def raise_unless_missing(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        walked = os.walk(top := self._path(folder), onerror=raise_unless_missing)
        return [
            Path(parent, file).relative_to(top).as_posix() for parent, _, files in walked for file in files
        ]

    def read(self, name: str) -> bytes:
        return self._path(name).read_bytes()

    def download(self, name: str, target: Path) -> None:
        shutil.copyfile(self._path(name), target)

    def upload(self, source: Path, name: str) -> None:
        target = self._path(name)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        sync(target)
        sync(target.parent)

    def create(self, data: bytes, name: str) -> None:
        unfinished = self._path(f"{name}.{secrets.token_hex(4)}.tmp")
        unfinished.parent.mkdir(parents=True, exist_ok=True)
        try:
            unfinished.write_bytes(data)
            sync(unfinished)
            # Unlike a rename, a link fails if the name is taken, also on NFS.
            self._path(name).hardlink_to(unfinished)
            sync(unfinished.parent)
        finally:
            unfinished.unlink(missing_ok=True)

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            self._path(name).unlink(missing_ok=True)
            with suppress(OSError):  # Only empty folders are removed.
                for parent in Path(name).parents[:-1]:
                    self._path(str(parent)).rmdir()

    def _path(self, name: str) -> Path:
        # We never create the root folder, because that would hide a drive that is not mounted.
        if not self._root.is_dir():
            raise NotADirectoryError("there is no such folder")
        return self._root / name

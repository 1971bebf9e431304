"""A collection's folder: its releases, the pointer to the live one, and the writers' lock."""

import logging
import re
import secrets
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from triton_rag import paths
from triton_rag.errors import InvalidRequest, RagError, UnknownCollection
from triton_rag.index.access.permissions import PermissionLedger
from triton_rag.index.storage.disk import Corrupt, Stored, read_stored, sync, write_stored
from triton_rag.index.storage.manifest import read_manifest

DEFAULT = "default"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
RELEASE_ID = re.compile(r"[0-9]+-[0-9a-f]+")

_log = logging.getLogger(__name__)


class _Pointer(Stored):
    release: str


class Origin(Stored):
    """Marks a folder as the copy of a collection in this shared store."""

    shared: str


class Busy(RagError):
    """Another writer has the lock."""


class CollectionFolder:
    def __init__(self, name: str, home: Path | None = None) -> None:
        if not NAME.fullmatch(name):
            raise InvalidRequest(
                f"{name[:80]!r} cannot name a collection; use up to 64 ASCII letters, digits, dots, "
                "hyphens and underscores, starting with a letter or digit"
            )
        self.name = name
        self.path = _root(home) / name
        self.permissions = self.path / "permissions.json"
        self.embeddings = self.path / "embeddings"
        self.origin = self.path / "shared.json"
        self._releases = self.path / "releases"
        self._scratch = self.path / "scratch"
        self._pointer = self.path / "live.json"

    def live_id(self) -> str | None:
        if not self._pointer.exists():
            return None
        try:
            release_id = read_stored(self._pointer, _Pointer).release
        except Corrupt:
            release_id = ""
        if not RELEASE_ID.fullmatch(release_id):
            raise Corrupt(f"{self._pointer} is corrupt; run `triton-rag index --collection {self.name}`")
        return release_id

    def live_id_if_known(self) -> str | None:
        """Like `live_id`, but returns None for a corrupt pointer, which some commands can repair."""
        try:
            return self.live_id()
        except Corrupt:
            return None

    def release(self, release_id: str) -> Path:
        return self._releases / release_id

    def release_ids(self) -> list[str]:
        """Returns the ids of the releases on disk, newest first."""
        names = [path.name for path in self._releases.glob("*") if RELEASE_ID.fullmatch(path.name)]
        return sorted(names, key=lambda name: (release_number(name), name), reverse=True)

    def next_id(self) -> str:
        number = max(map(release_number, self.release_ids()), default=0) + 1
        return f"{number:06}-{secrets.token_hex(4)}"

    def lineage(self, release_id: str) -> list[str]:
        """Returns this release's id, then the ids of those that were live before it.

        A release that was rolled back is not among them.
        """
        older = [other for other in self.release_ids() if release_number(other) < release_number(release_id)]
        with suppress(Corrupt):
            previous = read_manifest(self.release(release_id)).previous
            older = [other for other in older if release_number(other) == previous]
        return [release_id, *(self.lineage(older[0]) if older else [])]

    def rank_releases(self, live_id: str | None) -> list[str]:
        """Orders the releases by how useful they are to keep.

        The live one and those that a rollback would pass through come first, then the rest.
        """
        return list(dict.fromkeys([*(self.lineage(live_id) if live_id else []), *self.release_ids()]))

    def copied_from(self) -> str | None:
        return read_stored(self.origin, Origin).shared if self.origin.exists() else None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Locks the collection for a change. Every command that writes to it does so inside this block."""
        with self.locked():
            if location := self.copied_from():
                raise RagError(
                    f"collection {self.name!r} is a copy of the one in {location}; use the --pipeline "
                    f"that has this index.shared, or delete {self.origin} to stop sharing it"
                )
            yield

    @contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[None]:
        """Holds the lock that allows one writer at a time. Readers take no lock."""
        self._releases.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if not wait:
                raise Busy from None
            _log.warning("Waiting for another command that is changing collection %r", self.name)
            lock.acquire()
        try:
            self._clear_scratch()
            yield
        except (OSError, sqlite3.DatabaseError) as error:
            raise RagError(
                f"cannot update {self.path}: {error}. The live release is whole; "
                "check the disk's free space and permissions, and run the command again"
            ) from None
        finally:
            try:
                self._clear_scratch()
            finally:
                lock.release()

    def new_scratch(self) -> Path:
        folder = self._scratch / secrets.token_hex(4)
        folder.mkdir(parents=True)
        return folder

    def add(self, folder: Path, release_id: str) -> None:
        folder.rename(self.release(release_id))
        sync(self._releases)

    def make_live(self, release_id: str) -> None:
        write_stored(self._pointer, _Pointer(release_id))

    def write_ledger(self, ledger: PermissionLedger) -> None:
        write_stored(self.permissions, ledger)

    def remove(self, release_id: str) -> None:
        # The release is moved away first, so that a crash never leaves half of it in place.
        shutil.rmtree(self.release(release_id).rename(self.new_scratch() / release_id))
        sync(self._releases)

    def prune(self, live_id: str, keep: int) -> None:
        for release_id in self.rank_releases(live_id)[keep:]:
            self.remove(release_id)

    def forget_embeddings(self) -> None:
        _remove_tree(self.embeddings)

    def _clear_scratch(self) -> None:
        _remove_tree(self._scratch)


def release_number(release_id: str) -> int:
    return int(release_id.partition("-")[0])


def collection_folders(home: Path | None = None) -> dict[str, CollectionFolder]:
    """Returns the collections that have had a live release, by name."""
    names = sorted(pointer.parent.name for pointer in _root(home).glob("*/live.json"))
    return {name: CollectionFolder(name, home) for name in names if NAME.fullmatch(name)}


def choose_collection(asked: str | None, existing: Iterable[str]) -> str:
    """Returns the collection to use. If none is asked for, that is `default` or the only one."""
    names = sorted(existing)
    if not names:
        raise InvalidRequest("there is no index yet; run `triton-rag index FOLDER`")
    if asked is None and len(names) == 1:
        return names[0]
    if (name := DEFAULT if asked is None else asked) in names:
        return name
    raise UnknownCollection(f"there is no collection {name[:80]!r}; name one of: {', '.join(names)}")


def _root(home: Path | None) -> Path:
    return (home or paths.home()).absolute() / "collections"


def _remove_tree(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)

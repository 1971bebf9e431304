"""A collection's folder: its releases and segments, the pointer to what is live, and the writers' locks.

A command such as `index` holds the build lock for its whole run, and alone changes the releases and their
segments. The pointer and the uploads' segments change under the commit lock, which is held for milliseconds.
"""

import glob
import logging
import re
import secrets
import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from msgspec.structs import replace

from triton_rag import paths
from triton_rag.errors import InvalidRequest, RagError, UnknownCollection
from triton_rag.index.access.permissions import PermissionLedger
from triton_rag.index.storage.contents import Contents
from triton_rag.index.storage.disk import (
    LOCK_POLL_SECONDS,
    Corrupt,
    Stored,
    file_stamp,
    read_stored,
    remove_tree,
    sync,
    write_stored,
)
from triton_rag.index.storage.manifest import Manifest, read_manifest
from triton_rag.index.storage.pointer import Pointer, Uploads
from triton_rag.index.storage.sealing import write_sealed
from triton_rag.index.storage.segment import SOURCES, UPLOADS, Segment

DEFAULT = "default"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
RELEASE_ID = re.compile(r"[0-9]+-[0-9a-f]+")

_POINTER_FILE = "live.json"
_DELETED_FILE = "deleted.json"
_REREADS = 20
_log = logging.getLogger(__name__)
_T = TypeVar("_T")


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
        self.path = collections_root(home) / name
        self.permissions = self.path / "permissions.json"
        self.embeddings = self.path / "embeddings"
        self.origin = self.path / "shared.json"
        self._releases = self.path / "releases"
        self._scratch = self.path / "scratch"
        self.pointer_file = self.path / _POINTER_FILE
        # The pointer gets this name when the collection is deleted, until everything else is gone.
        self._deleted = self.path / _DELETED_FILE
        # Tells the leftovers of a first write from uploads whose pointer was lost.
        self._creating = self.path / "creating"

    def pointer(self) -> Pointer | None:
        with suppress(Corrupt):
            if RELEASE_ID.fullmatch((stored := read_stored(self.pointer_file, Pointer)).release):
                # Written back as format 1, it would let an older version drop the uploads unawares.
                return Pointer(release=stored.release, uploads=stored.uploads)
        if not self.pointer_file.exists():
            return None
        cure = f"run `triton-rag index --collection {self.name}`"
        if self._has_uploads():
            cure = "it lists the uploads, so restore the collection from a backup"
        raise Corrupt(f"{self.pointer_file} is corrupt; {cure}")

    def pointer_if_known(self) -> Pointer | None:
        """Like `pointer`, but returns None for a corrupt one that can be made again without loss."""
        try:
            return self.pointer()
        except Corrupt:
            if self._has_uploads() and not self.copied_from():
                raise
            return None

    def live_id(self) -> str | None:
        return pointer.release if (pointer := self.pointer()) else None

    def uploads(self) -> Uploads:
        return pointer.uploads if (pointer := self.pointer_if_known()) else Uploads()

    def reading(self, read: Callable[[], _T]) -> _T:
        """Runs a function that reads what is live, and runs it again if a write took its files away."""
        for _ in range(_REREADS):
            stamp = file_stamp(self.pointer_file)
            try:
                return read()
            except (RagError, OSError, sqlite3.DatabaseError) as error:
                if isinstance(error, InvalidRequest) or file_stamp(self.pointer_file) == stamp:
                    raise
        return read()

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
    def writing(self, patience: float | None = None) -> Iterator[None]:
        """Locks the collection for a command. Every command that changes it does so inside this block."""
        with self.locked(patience):
            self.begin_write()
            yield

    def begin_write(self, *, uploads_only: bool = False) -> None:
        """Makes sure that this folder is the one to change.

        A write that concerns only existing uploads can do without the newest release.
        """
        if location := self.copied_from():
            raise RagError(
                f"collection {self.name!r} is a copy of the one in {location}; use the --pipeline "
                f"that has this index.shared, or delete {self.origin} to stop sharing it"
            )
        if not self.pointer_file.exists() and self._has_uploads():
            # Only under the lock can a lost pointer be told from a first write that is under way.
            with self.committing():
                pass

    @contextmanager
    def locked(self, patience: float | None = None) -> Iterator[None]:
        """Holds the build lock, or raises Busy after `patience` seconds. Readers take no lock."""
        lock = self.lock("lock")
        try:
            lock.acquire(patience or 0)
        except Timeout:
            if patience is not None:
                raise Busy from None
            _log.warning("Waiting for another command that is changing collection %r", self.name)
            lock.acquire()
        try:
            if self._deleted.exists():
                self.finish_deletion()
            self._clear_leftovers()
            yield
        except (OSError, sqlite3.DatabaseError) as error:
            raise RagError(
                f"cannot update {self.path}: {error}. The live release is whole; "
                "check the disk's free space and permissions, and run the command again"
            ) from None
        finally:
            try:
                self._clear_leftovers()
            finally:
                lock.release()

    @contextmanager
    def committing(self) -> Iterator[None]:
        """Holds the commit lock. Afterwards, whatever the pointer does not list is gone from the uploads."""
        with self.lock("commit.lock").acquire(poll_interval=LOCK_POLL_SECONDS):
            self._erase_if_deleted()
            if not self.pointer_file.exists():
                self._begin_without_pointer()
            try:
                yield
            finally:
                with suppress(RagError):
                    pointer = self.pointer()
                    self._remove_unused(UPLOADS, pointer.uploads.segments if pointer else ())
                    self._creating.unlink(missing_ok=True)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Keeps every writer out, so that the folder can be copied."""
        with self.locked(), self.committing():
            yield

    def lock(self, name: str) -> FileLock:
        self.path.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path / name)

    def new_scratch(self) -> Path:
        """Returns an empty folder that lasts as long as the build lock is held."""
        folder = self._scratch / secrets.token_hex(4)
        folder.mkdir(parents=True)
        return folder

    def new_commit_scratch(self) -> Path:
        """Returns an empty folder that lasts as long as the commit lock is held."""
        folder = self.path / UPLOADS / f"new-{secrets.token_hex(4)}"
        folder.mkdir(parents=True)
        return folder

    def stage(self, built: Path, segment: Segment) -> None:
        """Does the slow part of storing a segment, so that no commit has to."""

    def sweep(self) -> None:
        """Erases what failed writes left outside this folder. The caller is a command."""

    def add(self, built: Path, path: str) -> None:
        """Moves a finished segment or release to its place below the collection's folder."""
        (target := self.path / path).parent.mkdir(exist_ok=True)
        built.rename(target)
        for folder in (target.parent, self.path):
            sync(folder)

    def add_release(self, manifest: Manifest, scratch: Path | None = None) -> Manifest:
        """Stores a release whose segments are in place."""
        sealed = write_sealed(scratch := scratch or self.new_scratch(), manifest)
        self.add(scratch, f"releases/{manifest.id}")
        return sealed

    def commit(self, change: Callable[[Pointer | None], Pointer]) -> None:
        """Replaces the pointer with what `change` makes of it. A shared store may call it again."""
        with self.committing():
            if (new := change(old := self.pointer_if_known())) != old:
                self.point(new)

    def point(self, pointer: Pointer) -> None:
        """Writes this folder's pointer. The caller holds the commit lock."""
        is_new = not self.pointer_file.exists()
        write_stored(self.pointer_file, pointer)
        for folder in self.path.parents[:2] if is_new else ():
            sync(folder)

    def make_live(self, release_id: str, revise: Callable[[Uploads], Uploads] = lambda same: same) -> None:
        """Switches to a release. `revise` fits the uploads to it, in the same step."""

        def change(pointer: Pointer | None) -> Pointer:
            uploads = revise(pointer.uploads if pointer else Uploads(collection_id=secrets.token_hex(8)))
            shadowed = []
            if uploads.segments:
                with (
                    Contents(self.path, read_manifest(self.release(release_id)).segments) as sources,
                    Contents(self.path, uploads.segments) as uploaded,
                ):
                    shadowed = sources.common_keys(uploaded)
            return Pointer(release=release_id, uploads=replace(uploads, shadowed=tuple(shadowed)))

        self.commit(change)

    def delete(self, check: Callable[[], None]) -> None:
        """Deletes the collection, unless `check` raises under the commit lock."""
        with self.committing():
            check()
            self.erase()

    def erase(self) -> None:
        """Empties this folder. The caller holds the commit lock."""
        self.pointer_file.rename(self._deleted)
        sync(self.path)
        self._erase_if_deleted()

    def finish_deletion(self) -> None:
        """Removes what is left of a collection whose deletion was interrupted."""
        with self.committing():
            pass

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
        remove_tree(self.embeddings)

    def _has_uploads(self) -> bool:
        return any((self.path / UPLOADS).glob("*"))

    def _begin_without_pointer(self) -> None:
        if self._has_uploads() and not (self._creating.exists() or self.copied_from()):
            raise Corrupt(
                f"{self.pointer_file} is missing; it lists the uploads, so restore the collection "
                f"from a backup, or move {self.path} away to start afresh"
            )
        self._creating.touch()
        sync(self.path)

    def _clear_leftovers(self) -> None:
        remove_tree(self._scratch)
        # A manifest that cannot be read may name any segment.
        with suppress(RagError):
            manifests = [read_manifest(self.release(release_id)) for release_id in self.release_ids()]
            self._remove_unused(SOURCES, [segment for each in manifests for segment in each.segments])

    def _remove_unused(self, name: str, used: Collection[Segment]) -> None:
        for folder in set((self.path / name).glob("*")) - {self.path / segment.path for segment in used}:
            # It is renamed first, so that a folder under a segment's name is always whole.
            shutil.rmtree(folder.rename(folder.with_name(f"old-{secrets.token_hex(4)}")))

    def _erase_if_deleted(self) -> None:
        if not self._deleted.exists():
            return
        # The locks stay, since another writer may be waiting for one.
        for path in self.path.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path != self._deleted and not path.name.endswith("lock"):
                path.unlink()
        sync(self.path)
        self._deleted.unlink()


def release_number(release_id: str) -> int:
    return int(release_id.partition("-")[0])


def live_collections(home: Path | None = None) -> list[str]:
    """Returns the sorted names of the collections that have had a live release."""
    # Servers call this often, and a Path for each of a thousand collections is slow.
    pointers = glob.glob(f"*/{_POINTER_FILE}", root_dir=collections_root(home))  # noqa: PTH207
    return sorted(filter(NAME.fullmatch, (pointer.partition("/")[0] for pointer in pointers)))


def collection_folders(home: Path | None = None) -> dict[str, CollectionFolder]:
    return {name: CollectionFolder(name, home) for name in live_collections(home)}


def is_live(name: str) -> bool:
    return bool(NAME.fullmatch(name)) and CollectionFolder(name).pointer_file.exists()


def finish_deletions(home: Path | None = None) -> None:
    for marker in collections_root(home).glob(f"*/{_DELETED_FILE}"):
        CollectionFolder(marker.parent.name, home).finish_deletion()


def choose_collection(asked: str | None, existing: Iterable[str]) -> str:
    """Returns the collection to use. If none is asked for, that is `default` or the only one."""
    names = sorted(existing)
    if not names:
        raise UnknownCollection("there is no index yet; run `triton-rag index FOLDER`, or put a document")
    if asked is None and len(names) == 1:
        return names[0]
    if (name := DEFAULT if asked is None else asked) in names:
        return name
    raise UnknownCollection(f"there is no collection {name[:80]!r}; name one of: {', '.join(names)}")


def collections_root(home: Path | None) -> Path:
    return (home or paths.home()).absolute() / "collections"

"""Changes a collection's folder, under the writers' locks.

A command such as `index` holds the build lock for its whole run, and alone changes the releases and their
segments. The pointer and the uploads' segments change under the commit lock, which is held for milliseconds.
"""

import glob
import logging
import secrets
import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec.structs import replace

from triton_rag.errors import RagError, UnknownCollection
from triton_rag.store.contents import Contents
from triton_rag.store.disk import LOCK_POLL_SECONDS, Corrupt, remove_tree, sync, write_stored
from triton_rag.store.layout import (
    DELETED_FILE,
    NAME,
    POINTER_FILE,
    CollectionLayout,
    collections_root,
)
from triton_rag.store.manifest import Manifest, read_manifest
from triton_rag.store.permissions import PermissionLedger
from triton_rag.store.pointer import Pointer, Uploads
from triton_rag.store.sealing import write_sealed
from triton_rag.store.segment import SOURCES, UPLOADS, Segment

DEFAULT = "default"
_log = logging.getLogger(__name__)


class Busy(RagError):
    """Another writer has the lock."""


class CollectionFolder(CollectionLayout):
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


def live_collections(home: Path | None = None) -> list[str]:
    """Returns the sorted names of the collections that have had a live release."""
    # Servers call this often, and a Path for each of a thousand collections is slow.
    pointers = glob.glob(f"*/{POINTER_FILE}", root_dir=collections_root(home))  # noqa: PTH207
    return sorted(filter(NAME.fullmatch, (pointer.partition("/")[0] for pointer in pointers)))


def collection_folders(home: Path | None = None) -> dict[str, CollectionFolder]:
    return {name: CollectionFolder(name, home) for name in live_collections(home)}


def is_live(name: str) -> bool:
    return bool(NAME.fullmatch(name)) and CollectionFolder(name).pointer_file.exists()


def finish_deletions(home: Path | None = None) -> None:
    for marker in collections_root(home).glob(f"*/{DELETED_FILE}"):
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

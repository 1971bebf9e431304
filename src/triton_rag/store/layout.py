"""Says where things are in a collection's folder, and reads its pointer and its list of releases."""

import re
import secrets
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from triton_rag import paths
from triton_rag.errors import InvalidRequest, RagError
from triton_rag.store.disk import Corrupt, Stored, file_stamp, read_stored
from triton_rag.store.manifest import read_manifest
from triton_rag.store.pointer import Pointer, Uploads
from triton_rag.store.segment import UPLOADS

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
RELEASE_ID = re.compile(r"[0-9]+-[0-9a-f]+")

POINTER_FILE = "live.json"
DELETED_FILE = "deleted.json"
_REREADS = 20
_T = TypeVar("_T")


class Origin(Stored):
    """Marks a folder as the copy of a collection in this shared store."""

    shared: str


class CollectionLayout:
    """It changes nothing, and takes no lock."""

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
        self.pointer_file = self.path / POINTER_FILE
        # The pointer gets this name when the collection is deleted, until everything else is gone.
        self._deleted = self.path / DELETED_FILE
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

    def _has_uploads(self) -> bool:
        return any((self.path / UPLOADS).glob("*"))


def release_number(release_id: str) -> int:
    return int(release_id.partition("-")[0])


def collections_root(home: Path | None) -> Path:
    return (home or paths.home()).absolute() / "collections"

"""The shared store holds releases, and numbered states that list the releases in use.

A state is only ever created, never replaced. So if two writers start from the same state, one of them fails.
"""

import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec

from triton_rag.errors import RagError, Unavailable
from triton_rag.index.access.permissions import PermissionLedger
from triton_rag.index.sharing.storage import open_storage
from triton_rag.index.storage.collection import NAME, RELEASE_ID
from triton_rag.index.storage.disk import Corrupt, Stored, read_stored, sync, write_stored
from triton_rag.index.storage.manifest import MANIFEST_FILE, Manifest, read_manifest

# A reader that has just listed the states must still find the one that it chose.
_STATES_KEPT = 10
_STATE_FILE = re.compile(rf"({NAME.pattern})/([0-9]+)\.json")
_ReleaseId = Annotated[str, msgspec.Meta(pattern=rf"\A{RELEASE_ID.pattern}\Z")]


class SharedRelease(msgspec.Struct):
    id: _ReleaseId
    # The encoder's fingerprint. None for a corrupt release.
    encoder: str | None


class State(Stored, kw_only=True):
    number: int
    # The live one first, then those that a rollback would pass through, then the rest.
    releases: Annotated[list[SharedRelease], msgspec.Meta(min_length=1)]
    permissions: PermissionLedger
    # Releases that are to be deleted. If this writer is killed first, the next one deletes them.
    retired: list[_ReleaseId] = msgspec.field(default_factory=list)

    @property
    def release_ids(self) -> list[str]:
        return [release.id for release in self.releases]


class Overtaken(RagError):
    """Another writer changed the collection first."""


class SharedStore:
    def __init__(self, location: str) -> None:
        self.location = location
        with self._reaching():
            self._storage = open_storage(location)

    def state_numbers(self) -> dict[str, int]:
        """Returns the number of each collection's newest state, from a single listing of the store."""
        with self._reaching():
            found = filter(None, map(_STATE_FILE.fullmatch, self._storage.names("states")))
        return dict(sorted((match[1], int(match[2])) for match in found))

    def state(self, collection: str) -> State | None:
        if (number := self.state_numbers().get(collection)) is None:
            return None
        name = _state_name(collection, number)
        with self._fetched(name) as file:
            try:
                return read_stored(file, State)
            except Corrupt:
                raise Corrupt(f"{self.location}/{name} is corrupt; restore it, or delete it") from None

    def manifest(self, collection: str, release_id: str) -> Manifest:
        with self._fetched(f"releases/{collection}/{release_id}/{MANIFEST_FILE}") as file:
            return read_manifest(file.parent)

    def release_ids(self, collection: str) -> set[str]:
        """Returns the id of every release in the store, including unfinished uploads."""
        with self._reaching():
            folders = {name.partition("/")[0] for name in self._storage.names(f"releases/{collection}")}
        return set(filter(RELEASE_ID.fullmatch, folders))

    def download(self, collection: str, release_id: str, target: Path) -> None:
        folder = f"releases/{collection}/{release_id}"
        with self._reaching():
            for name in self._storage.names(folder):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                self._storage.download(f"{folder}/{name}", target / name)
                sync(target / name)

    def upload(self, collection: str, release: Path) -> None:
        with self._reaching():
            for file in filter(Path.is_file, release.rglob("*")):
                self._storage.upload(file, f"releases/{collection}/{file.relative_to(release.parent)}")

    def delete(self, collection: str, release_ids: Collection[str]) -> None:
        with self._reaching():
            for folder in (f"releases/{collection}/{release_id}" for release_id in release_ids):
                self._storage.delete([f"{folder}/{name}" for name in self._storage.names(folder)])

    def require_next(self, collection: str, number: int) -> None:
        if self.state_numbers().get(collection, 0) != number - 1:
            raise self._overtaken(collection)

    def commit(self, collection: str, state: State) -> None:
        self.require_next(collection, state.number)
        with self._reaching(), tempfile.TemporaryDirectory() as folder:
            write_stored(file := Path(folder, "state.json"), state)
            try:
                self._storage.create(file, _state_name(collection, state.number))
            except FileExistsError:
                raise self._overtaken(collection) from None
            if state.number > _STATES_KEPT:
                self._storage.delete([_state_name(collection, state.number - _STATES_KEPT)])

    def _overtaken(self, collection: str) -> Overtaken:
        return Overtaken(
            f"collection {collection!r} changed in {self.location} while this command ran; run it again"
        )

    @contextmanager
    def _fetched(self, name: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            with self._reaching():
                self._storage.download(name, file := Path(folder, Path(name).name))
            yield file

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            in_bucket = self.location.startswith("s3://")
            cure = "the bucket and the AWS_* variables" if in_bucket else "that it is made and mounted"
            raise Unavailable(f"cannot use the shared store {self.location}: {error}; check {cure}") from None


def _state_name(collection: str, number: int) -> str:
    return f"states/{collection}/{number:08}.json"

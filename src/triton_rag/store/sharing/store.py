"""The shared store holds releases and segments, and numbered states that list those in use.

A state is only ever created, never replaced. So if two writers start from the same state, one of them fails.
"""

import logging
import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from triton_rag.errors import RagError, Unavailable
from triton_rag.store.disk import Corrupt, read_stored, sync, write_stored
from triton_rag.store.layout import NAME
from triton_rag.store.manifest import Manifest, read_manifest
from triton_rag.store.sealing import MANIFEST_FILE
from triton_rag.store.segment import SOURCES, UPLOADS
from triton_rag.store.sharing.state import State
from triton_rag.store.sharing.storage import open_storage

# A reader that has just listed the states must still find the one that it chose.
_STATES_KEPT = 10
_REREADS = 5
_STATE_FILE = re.compile(rf"({NAME.pattern})/([0-9]+)\.json")
_PART_ID = re.compile(r"[0-9a-f][0-9a-f-]*")
_log = logging.getLogger(__name__)


class StoreUnavailable(Unavailable):
    """The store cannot be reached, or refuses this machine."""


class Overtaken(RagError):
    """Another writer changed the collection first."""


class StateTaken(Overtaken):
    """Another writer created the state with this number."""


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

    def collections(self) -> list[str]:
        """Returns the names of the collections that have not been deleted."""
        return [name for name in self.state_numbers() if (state := self.state(name)) and state.releases]

    def state(self, collection: str) -> State | None:
        if not (number := self._newest_number(collection)):
            return None
        name = _state_name(collection, number)
        with self._fetched(name) as file:
            try:
                return read_stored(file, State)
            except Corrupt:
                raise Corrupt(f"{self.location}/{name} is corrupt; restore it, or delete it") from None

    def with_state(self, collection: str, use: Callable[[State | None], None]) -> None:
        """Calls `use` with the newest state, and again if a later one retired what it was downloading."""
        for _ in range(_REREADS):
            state = self.state(collection)
            try:
                return use(state)
            except (Corrupt, StoreUnavailable):
                if state is None or self._newest_number(collection) == state.number:
                    raise
        return use(self.state(collection))

    def manifest(self, collection: str, release_id: str) -> Manifest:
        with self._fetched(f"releases/{collection}/{release_id}/{MANIFEST_FILE}") as file:
            return read_manifest(file.parent)

    def parts(self, collection: str) -> set[str]:
        """Returns every release and segment in the store, including unfinished uploads."""
        found = set()
        for kind in ("releases", SOURCES, UPLOADS):
            with self._reaching():
                folders = {name.partition("/")[0] for name in self._storage.names(f"{kind}/{collection}")}
            found |= {f"{kind}/{name}" for name in folders if _PART_ID.fullmatch(name)}
        return found

    def download(self, collection: str, part: str, target: Path) -> None:
        folder = _part_name(collection, part)
        with self._reaching():
            for name in self._storage.names(folder):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                self._storage.download(f"{folder}/{name}", target / name)
            for path in (*target.rglob("*"), target):
                sync(path)

    def upload(self, collection: str, part: str, source: Path) -> None:
        with self._reaching():
            for file in filter(Path.is_file, source.rglob("*")):
                self._storage.upload(file, f"{_part_name(collection, part)}/{file.relative_to(source)}")

    def delete(self, collection: str, parts: Collection[str]) -> None:
        with self._reaching():
            for folder in (_part_name(collection, part) for part in parts):
                self._storage.delete([f"{folder}/{name}" for name in self._storage.names(folder)])

    def require_next(self, collection: str, number: int) -> None:
        if self._newest_number(collection) != number - 1:
            raise StateTaken(self.changed_meanwhile(collection))

    def commit(self, collection: str, state: State) -> None:
        self.require_next(collection, state.number)
        with self._reaching(), tempfile.TemporaryDirectory() as folder:
            write_stored(file := Path(folder, "state.json"), state)
            try:
                self._storage.create(file, _state_name(collection, state.number))
            except FileExistsError:
                raise StateTaken(self.changed_meanwhile(collection)) from None
            # A writer that stalled may have found the number free only because that state had been deleted.
            if self._newest_number(collection) >= state.number + _STATES_KEPT:
                raise Unavailable(self.changed_meanwhile(collection))
        if state.number > _STATES_KEPT:
            try:
                self._storage.delete([_state_name(collection, state.number - _STATES_KEPT)])
            except OSError as error:
                _log.error("An old state of collection %r stays in the store: %s", collection, error)

    def changed_meanwhile(self, collection: str) -> str:
        return f"collection {collection!r} changed in {self.location} while this command ran; run it again"

    def _newest_number(self, collection: str) -> int:
        with self._reaching():
            names = self._storage.names(f"states/{collection}")
        found = (_STATE_FILE.fullmatch(f"{collection}/{name}") for name in names)
        return max((int(match[2]) for match in found if match), default=0)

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
            raise StoreUnavailable(
                f"cannot use the shared store {self.location}: {error}; check {cure}"
            ) from None


def _state_name(collection: str, number: int) -> str:
    return f"states/{collection}/{number:08}.json"


def _part_name(collection: str, part: str) -> str:
    return part.replace("/", f"/{collection}/")

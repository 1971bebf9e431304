"""The shared store holds segments, and numbered states that list those in use.

A state is only ever created, never replaced. So if two writers start from the same state, one of them fails.
"""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from triton_rag.errors import RagError, Unavailable
from triton_rag.store.collection import NAME
from triton_rag.store.disk import Corrupt, sync
from triton_rag.store.sharing.storage import open_storage
from triton_rag.store.state import State, encode_state
from triton_rag.store.upgrade import PLACES, read_shared_state

# A reader that has just listed the states must still find the one that it chose.
_STATES_KEPT = 10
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
        return [name for name in self.state_numbers() if self.state(name).live]

    def state(self, collection: str) -> State:
        """Returns the newest state. Its number is 0 if the store has never had this collection."""
        if not (number := self._newest_number(collection)):
            return State()
        name = _state_name(collection, number)
        with self._reaching():
            try:
                return read_shared_state(
                    self._storage.read(name),
                    f"{self.location}/{name}",
                    lambda path: self._storage.read(_part_name(collection, path)),
                )
            except Corrupt as error:
                raise Corrupt(f"{error}; restore it, or delete {name}") from None

    def parts(self, collection: str) -> set[str]:
        """Returns the path of every segment in the store, including unfinished uploads."""
        found = set()
        for place in PLACES:
            with self._reaching():
                folders = {name.partition("/")[0] for name in self._storage.names(f"{place}/{collection}")}
            found |= {f"{place}/{name}" for name in folders if _PART_ID.fullmatch(name)}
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

    def create(self, collection: str, state: State) -> None:
        """Makes this the newest state, or raises StateTaken if another writer has taken its number."""
        name, data = _state_name(collection, state.number), encode_state(state)
        with self._reaching():
            try:
                self._storage.create(data, name)
            except FileExistsError:
                # A client that lost the reply tries again, and then finds its own file.
                if self._storage.read(name) != data:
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
    return part.replace("/", f"/{collection}/", 1)

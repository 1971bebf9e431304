"""Changes a shared collection: pulls it from the store, edits the local copy, and pushes the result."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from triton_rag.errors import RagError
from triton_rag.index.access.permissions import PermissionLedger, read_ledger
from triton_rag.index.sharing import copying
from triton_rag.index.sharing.store import Overtaken, SharedRelease, SharedStore, State
from triton_rag.index.storage.collection import CollectionFolder, release_number
from triton_rag.index.storage.disk import Corrupt
from triton_rag.index.storage.history import ListedRelease
from triton_rag.index.storage.manifest import read_manifest


class SharedCollection(CollectionFolder):
    def __init__(self, name: str, store: SharedStore, home: Path | None = None) -> None:
        super().__init__(name, home)
        self._store = store
        self._state: State | None = None

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self.locked():
            self._pull()
            yield
            self._push(self.live_id_if_known())

    def write_ledger(self, ledger: PermissionLedger) -> None:
        super().write_ledger(ledger)
        self._push(self.live_id_if_known())

    def make_live(self, release_id: str) -> None:
        # The store comes first, so that a command that fails can simply be run again.
        self._push(release_id)
        super().make_live(release_id)

    def _pull(self) -> None:
        self._state = state = self._store.state(self.name)
        if state is None:
            if self.copied_from() == self._store.location:
                raise RagError(
                    f"{self._store.location} no longer holds collection {self.name!r}; check that it is "
                    f"mounted, or delete {self.origin} to fill it again from this machine"
                )
            return
        copying.require_replaceable(self, self._store, state)
        self._store.delete(self.name, state.retired)
        copying.mark_as_copy(self, self._store)
        copying.copy_permissions(self, state)
        for release_id in state.release_ids:
            copying.copy_release(self, self._store, release_id)
        super().make_live(state.release_ids[0])
        copying.drop_other_releases(self, state)

    def _push(self, live_id: str | None) -> None:
        if live_id is None:
            return
        old = self._state
        releases = [SharedRelease(each, self._encoder_of(each)) for each in self.rank_releases(live_id)]
        permissions = read_ledger(self.permissions)
        if old and (old.releases, old.permissions) == (releases, permissions):
            return
        state = State(number=old.number + 1 if old else 1, releases=releases, permissions=permissions)
        self._commit(state, set(state.release_ids) - set(old.release_ids if old else ()))
        self._state = state
        copying.mark_as_copy(self, self._store)
        self._store.delete(self.name, state.retired)

    def _commit(self, state: State, new_ids: set[str]) -> None:
        self._store.require_next(self.name, state.number)
        for release_id in new_ids:
            self._store.upload(self.name, self.release(release_id))
        # We list these before the commit, so another writer's upload among them can no longer go live.
        state.retired = sorted(self._store.release_ids(self.name) - set(state.release_ids))
        try:
            self._store.commit(self.name, state)
        except Overtaken:
            # The other writer may have purged a document that our upload holds.
            winner = self._store.state(self.name)
            self._store.delete(self.name, new_ids - set(winner.release_ids if winner else ()))
            raise

    def _encoder_of(self, release_id: str) -> str | None:
        with suppress(Corrupt):
            return read_manifest(self.release(release_id)).encoder.fingerprint
        return None


def list_shared_releases(store: SharedStore, collection: str) -> list[ListedRelease]:
    """Lists the store's releases, newest first. Only their manifests are downloaded."""
    state = store.state(collection)
    release_ids = state.release_ids if state else []
    listed = []
    for release_id in sorted(release_ids, key=release_number, reverse=True):
        manifest = None
        with suppress(RagError):
            manifest = store.manifest(collection, release_id)
        listed.append(ListedRelease(collection, release_id, release_id == release_ids[0], manifest))
    return listed

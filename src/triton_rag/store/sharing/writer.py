"""Changes a shared collection: pulls it from the store, edits the local copy, and pushes the result.

A command fails if another command changed the collection meanwhile. Writes of uploads get in no one's way:
whoever loses the race for a state applies its change again to the winner's.
"""

import logging
import random
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from triton_rag.errors import RagError
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.disk import Corrupt
from triton_rag.store.history import ListedRelease
from triton_rag.store.layout import release_number
from triton_rag.store.manifest import read_manifest, verify
from triton_rag.store.permissions import PermissionLedger, read_ledger
from triton_rag.store.pointer import Pointer, Uploads
from triton_rag.store.segment import Segment
from triton_rag.store.sharing import copying
from triton_rag.store.sharing.state import SharedRelease, State
from triton_rag.store.sharing.store import Overtaken, SharedStore, StateTaken, StoreUnavailable

_RACES = 50
_PAUSE_SECONDS = 0.05
_log = logging.getLogger(__name__)


class SharedCollection(CollectionFolder):
    """Each command, and each write, uses an instance of its own."""

    def __init__(self, name: str, store: SharedStore, home: Path | None = None) -> None:
        super().__init__(name, home)
        self._store = store
        # The newest state that this writer has seen.
        self._state: State | None = None
        self._is_command = False
        # Whether the release that is live here stays so, even if the store has a newer one.
        self._keeps_release = False
        # What it has uploaded, and no state lists yet.
        self._staged: set[str] = set()

    @contextmanager
    def writing(self, patience: float | None = None) -> Iterator[None]:
        with self.locked(patience):
            self._is_command = True
            self._pull(every_release=True)
            self._store.delete(self.name, self._state.retired_parts if self._state else ())
            yield
            self._push_command()

    def begin_write(self, *, uploads_only: bool = False) -> None:
        with self.committing():
            self._begin()
            live_id = self._state.release_ids[0] if self._state and self._state.releases else None
            if live_id is None:
                return
            own_id = self.live_id_if_known() if self.copied_from() == self._store.location else None
            self._keeps_release = uploads_only and own_id is not None
            if self._keeps_release or own_id == live_id:
                return self._catch_up()
        with self.locked():
            self._pull(every_release=False)

    def stage(self, built: Path, segment: Segment) -> None:
        try:
            self._upload(segment.path, built)
        except StoreUnavailable:
            self._discard([segment.path])
            raise

    def sweep(self) -> None:
        def attempt() -> None:
            if (old := self._state) and self._store.parts(self.name) - old.parts:
                # A new state comes first, so that no write that is under way can go live without its files.
                state = self._create_state(old.releases, old.permissions, old.uploads)
                # Here a failure is an error, and not only logged.
                self._store.delete(self.name, state.retired)

        self._push_command()
        with self.committing():
            self._race(attempt)

    def write_ledger(self, ledger: PermissionLedger) -> None:
        self._push_command(ledger)

    def make_live(self, release_id: str, revise: Callable[[Uploads], Uploads] = lambda same: same) -> None:
        for part in set(self._describe(release_id).parts) - (self._state.parts if self._state else set()):
            self._upload(part, self.path / part)
        super().make_live(release_id, revise)

    def commit(self, change: Callable[[Pointer | None], Pointer]) -> None:
        def attempt() -> None:
            try:
                pointer = change(self.pointer_if_known())
            except Exception:
                # Only this refusal is certain. If the store fails later on, it may have taken the state.
                self._discard(self._staged - (self._state.parts if self._state else set()))
                raise
            self._push(pointer)

        with self.committing():
            self._race(attempt)

    def delete(self, check: Callable[[], None]) -> None:
        def attempt() -> None:
            check()
            self._create_state([], PermissionLedger(), Uploads())

        with self.committing():
            self._race(attempt)
            self.erase()

    def _pull(self, *, every_release: bool) -> None:
        with self.committing():
            self._begin()
        if not ((state := self._state) and state.releases):
            return
        copying.require_replaceable(self, self._store, state)
        copying.mark_as_copy(self, self._store)
        for release in state.releases if every_release else state.releases[:1]:
            copying.copy_release(self, self._store, release)
        if not every_release:
            verify(self.release(state.release_ids[0]))
        with self.committing():
            self._catch_up()
        copying.drop_other_releases(self, state)

    def _begin(self) -> None:
        self._state = state = self._store.state(self.name)
        if state:
            copying.drop_if_deleted(self, self._store, state)
        elif self.copied_from() == self._store.location:
            raise RagError(
                f"{self._store.location} no longer holds collection {self.name!r}; check that it is "
                f"mounted, or delete {self.origin} to fill it again from this machine"
            )

    def _catch_up(self) -> None:
        self._store.with_state(self.name, self._take_up)

    def _take_up(self, state: State | None) -> None:
        """Copies the writes of others, or raises if a command came between."""
        if _basis(state) != _basis(self._state):
            # That command may have purged a document that our uploads hold.
            self._store.delete(self.name, self._staged - (state.parts if state else set()))
            raise Overtaken(self._store.changed_meanwhile(self.name))
        self._state = state
        if state and state.releases:
            copying.copy_permissions(self, state)
            own_id = self.live_id_if_known() if self._keeps_release else None
            copying.copy_pointer(self, self._store, own_id or state.release_ids[0], state.uploads)

    def _race(self, attempt: Callable[[], None]) -> None:
        for _ in range(_RACES):
            self._catch_up()
            with suppress(StateTaken):
                return attempt()
            time.sleep(random.uniform(0, _PAUSE_SECONDS))
        raise Overtaken(self._store.changed_meanwhile(self.name))

    def _push_command(self, ledger: PermissionLedger | None = None) -> None:
        def attempt() -> None:
            if pointer := self.pointer_if_known():
                self._push(pointer, ledger)

        with self.committing():
            self._race(attempt)
            if ledger is not None:
                super().write_ledger(ledger)

    def _push(self, pointer: Pointer, ledger: PermissionLedger | None = None) -> None:
        """The store comes first, so that what it refuses changes nothing here."""
        old = self._state
        releases = old.releases if old else []
        if self._is_command or not releases:
            releases = [self._describe(each) for each in self.rank_releases(pointer.release)]
        permissions = read_ledger(self.permissions) if ledger is None else ledger
        if not old or (old.releases, old.permissions, old.uploads) != (
            releases,
            permissions,
            pointer.uploads,
        ):
            self._create_state(releases, permissions, pointer.uploads)
            copying.mark_as_copy(self, self._store)
            self.point(pointer)

    def _create_state(
        self, releases: list[SharedRelease], ledger: PermissionLedger, uploads: Uploads
    ) -> State:
        old = self._state or State(number=0, releases=[], permissions=ledger)
        commands = old.commands + self._is_command
        state = State(
            number=old.number + 1, releases=releases, permissions=ledger, uploads=uploads, commands=commands
        )
        for part in state.parts - old.parts:
            self._upload(part, self.path / part)
        # A command lists the store before its commit, so another writer's upload in it can no longer go live.
        stored = self._store.parts(self.name) if self._is_command else old.parts
        state.retired = sorted(stored - state.parts)
        self._store.commit(self.name, state)
        self._state = state
        self._discard(state.retired)
        return state

    def _discard(self, parts: Collection[str]) -> None:
        """Deletes what no state lists. A failure does not change the outcome of the write."""
        self._staged.difference_update(parts)
        try:
            self._store.delete(self.name, parts)
        except StoreUnavailable as error:
            _log.error("Unused files of collection %r stay in the store: %s", self.name, error)

    def _upload(self, part: str, source: Path) -> None:
        if part not in self._staged:
            self._store.upload(self.name, part, source)
            self._staged.add(part)

    def _describe(self, release_id: str) -> SharedRelease:
        with suppress(Corrupt):
            manifest = read_manifest(self.release(release_id))
            paths = [segment.path for segment in manifest.segments]
            return SharedRelease(release_id, manifest.encoder.fingerprint, paths)
        return SharedRelease(release_id, None)


def _basis(state: State | None) -> object:
    """What must stay the same for a writer to go on. Older versions do not count their commands."""
    return state and (state.commands, state.releases, state.permissions)


def list_shared_releases(store: SharedStore, collection: str) -> list[ListedRelease]:
    """Lists the store's releases, newest first. Only their manifests are downloaded."""
    state = store.state(collection)
    release_ids, uploads = (state.release_ids, state.uploads) if state else ([], Uploads())
    listed = []
    for release_id in sorted(release_ids, key=release_number, reverse=True):
        manifest = None
        with suppress(RagError):
            manifest = uploads.added_to(store.manifest(collection, release_id))
        listed.append(ListedRelease(collection, release_id, release_id == release_ids[0], manifest))
    return listed

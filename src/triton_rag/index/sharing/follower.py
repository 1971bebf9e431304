"""Keeps a server's home up to date with the shared store. Requests only ever read the home."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from triton_rag.errors import RagError
from triton_rag.index.sharing import copying
from triton_rag.index.sharing.store import SharedStore, State
from triton_rag.index.storage.collection import Busy, CollectionFolder
from triton_rag.index.storage.disk import Corrupt
from triton_rag.index.storage.manifest import verify
from triton_rag.models.encoder import EncoderIdentity

_POLL_SECONDS = 2
# Retries are spaced out, because each one downloads the whole corrupt release again.
_RETRY_SECONDS = 60
_SILENT_SECONDS = 30
_log = logging.getLogger(__name__)


class Follower:
    def __init__(self, location: str, encoder: EncoderIdentity, home: Path) -> None:
        # Why the home may be out of date, or None if the last check succeeded.
        self.problem: str | None = None
        # Waiting does not fix this problem, so a server should not start with it.
        self.name_taken: copying.NameTaken | None = None
        self._store, self._encoder, self._home = SharedStore(location), encoder, home
        # The number of the last state that was copied, for each collection.
        self._copied: dict[str, int] = {}
        self._retry_at: dict[str, float] = {}
        self._followed_at = time.monotonic()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_following, name="follower", daemon=True)

    @property
    def is_behind(self) -> bool:
        """Whether the last check failed or is overdue. A mount that hangs gives no error."""
        return self.problem is not None or time.monotonic() - self._followed_at > _SILENT_SECONDS

    def follow(self) -> None:
        try:
            self.problem = "; ".join(self._copy_changes()) or None
        except RagError as error:
            self.problem = str(error)
        self._followed_at = time.monotonic()

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        # A store that hangs must not hold up the server's exit.
        if self._thread.is_alive():
            self._thread.join(timeout=1)

    def _keep_following(self) -> None:
        while not self._closed.is_set():
            before = self.problem
            self.follow()
            # A bucket's error messages differ each time, so only the first failure in a row is logged.
            if self.problem and not before:
                _log.error("Serving the local copy of the index: %s", self.problem)
            elif before and not self.problem:
                _log.warning("Following %s again", self._store.location)
            self._closed.wait(_POLL_SECONDS)

    def _copy_changes(self) -> list[str]:
        numbers = self._store.state_numbers()
        if not numbers:
            self._copied.clear()
            raise RagError(
                f"{self._store.location} holds no collection; check that it is mounted, "
                "or run `triton-rag index FOLDER` with this pipeline"
            )
        changed = [name for name, number in numbers.items() if self._copied.get(name) != number]
        # The permissions of every collection are applied before any release is downloaded.
        attempts = [
            self._attempt(step, name)
            for step in (self._take_permissions, self._take_release)
            for name in changed
        ]
        return list(dict.fromkeys(filter(None, attempts)))

    def _attempt(self, step: Callable[[CollectionFolder, State], None], name: str) -> str | None:
        try:
            folder = CollectionFolder(name, self._home)
            # The state is read under the lock, since a command in this home may be about to replace it.
            with suppress(Busy), folder.locked(wait=False):
                if state := self._store.state(name):
                    step(folder, state)
        except copying.NameTaken as error:
            self.name_taken = error
            return str(error)
        except Exception as error:  # One collection's failure must not stop the others.
            return str(error)
        return None

    def _take_permissions(self, folder: CollectionFolder, state: State) -> None:
        # Releases that did not come from this store keep their own permissions until they are replaced.
        if folder.copied_from() == self._store.location:
            copying.copy_permissions(folder, state)

    def _take_release(self, folder: CollectionFolder, state: State) -> None:
        copying.require_replaceable(folder, self._store, state)
        try:
            release_id = self._usable_release(folder.name, state)
            if release_id != folder.live_id_if_known():
                self._fetch(folder, release_id)
            copying.copy_permissions(folder, state)
            copying.mark_as_copy(folder, self._store)
            folder.make_live(release_id)
        finally:
            if folder.copied_from() == self._store.location:
                copying.drop_other_releases(folder, state)
        self._copied[folder.name] = state.number

    def _usable_release(self, name: str, state: State) -> str:
        """Returns the live release's id or, if it has another encoder, the last one built with ours."""
        for release in state.releases:
            if release.encoder == self._encoder.fingerprint:
                return release.id
        raise RagError(
            f"{self._store.location} has no release of collection {name!r} from this pipeline's encoder, "
            f"{self._encoder.name}; give each encoder an index.shared of its own"
        )

    def _fetch(self, folder: CollectionFolder, release_id: str) -> None:
        if time.monotonic() >= self._retry_at.get(release_id, 0):
            copying.copy_release(folder, self._store, release_id)
            with suppress(Corrupt):
                verify(folder.release(release_id))
                return
            folder.remove(release_id)
            self._retry_at[release_id] = time.monotonic() + _RETRY_SECONDS
        raise Corrupt(
            f"release {release_id} of collection {folder.name!r} is corrupt in {self._store.location}; "
            "run `triton-rag rollback` on that collection"
        )

"""Keeps a server's home up to date with the shared store. Requests only ever read the home."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from triton_rag.errors import RagError
from triton_rag.models.encoder import EncoderIdentity
from triton_rag.store.collection import Busy
from triton_rag.store.disk import Corrupt
from triton_rag.store.listing import collection_folders
from triton_rag.store.sharing.store import SharedStore
from triton_rag.store.sharing.writer import NameTaken, SharedCollection

_POLL_SECONDS = 2
# Retries are spaced out, because each one downloads the whole corrupt release again.
_RETRY_SECONDS = 60
_SILENT_SECONDS = 30
# A revocation in one collection waits no longer than this for another's uploads to download.
_PATIENCE_SECONDS = 0.5
_log = logging.getLogger(__name__)


@dataclass
class _Step:
    take: Callable[[SharedCollection], None]
    # How long it waits for one collection before it goes on to the next. None waits however long it takes.
    patience: float | None = None
    # The number of the last state that it took up, for each collection.
    copied: dict[str, int] = field(default_factory=dict)
    # When the work began, for each collection on which it has not ended.
    working: dict[str, float] = field(default_factory=dict)
    # By collection. The store's own problem is under "".
    problems: dict[str, str] = field(default_factory=dict)
    finished_at: float = field(default_factory=time.monotonic)


class Follower:
    """One thread copies permissions and uploads, and another downloads releases, which can take minutes."""

    def __init__(self, location: str, encoder: EncoderIdentity, home: Path) -> None:
        # Waiting does not fix this problem, so a server should not start with it.
        self.name_taken: NameTaken | None = None
        self._store, self._encoder, self._home = SharedStore(location), encoder, home
        self._steps = (_Step(self._take_changes, _PATIENCE_SECONDS), _Step(self._take_release))
        # By release: when to try it again, and what is wrong with it.
        self._corrupt: dict[str, tuple[float, Corrupt | None]] = {}
        self._logged: str | None = None
        self._logging, self._closed = threading.Lock(), threading.Event()
        self._threads = [
            threading.Thread(target=self._keep_following, args=[step], name="follower", daemon=True)
            for step in self._steps
        ]

    @property
    def problem(self) -> str | None:
        """Why the home may be out of date, or None if the last check succeeded."""
        causes = (cause for step in self._steps for cause in step.problems.copy().values())
        return "; ".join(dict.fromkeys(causes)) or None

    @property
    def is_behind(self) -> bool:
        """Whether the last check failed or is overdue. A mount that hangs gives no error."""
        overdue = any(time.monotonic() - step.finished_at > _SILENT_SECONDS for step in self._steps)
        return self.problem is not None or overdue

    def follow(self) -> None:
        for step in self._steps:
            self._run(step, patience=None)

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._closed.set()
        # A store that hangs must not hold up the server's exit.
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join(timeout=0.5)

    def _keep_following(self, step: _Step) -> None:
        while not self._closed.is_set():
            self._run(step, step.patience)
            self._log_change()
            self._closed.wait(_POLL_SECONDS)

    def _log_change(self) -> None:
        # A bucket's error messages differ each time, so only the first failure in a row is logged.
        with self._logging:
            before, self._logged = self._logged, self.problem
            if self._logged and not before:
                _log.error("Serving the local copy of the index: %s", self._logged)
            elif before and not self._logged:
                _log.warning("Following %s again", self._store.location)

    def _run(self, step: _Step, patience: float | None) -> None:
        try:
            numbers = self._state_numbers()
        except RagError as error:
            step.problems, step.copied = {"": str(error)}, {}
        else:
            for name, number in numbers.items():
                if step.copied.get(name) != number and name not in step.working:
                    work = partial(self._attempt, step, name, number)
                    step.working[name] = time.monotonic()
                    thread = threading.Thread(target=work, name="follower", daemon=True)
                    thread.start()
                    thread.join(patience)
            for name in set(step.problems) - numbers.keys():
                step.problems.pop(name, None)
        step.finished_at = min(step.working.copy().values(), default=time.monotonic())

    def _state_numbers(self) -> dict[str, int]:
        numbers = self._store.state_numbers()
        folders = () if numbers else collection_folders(self._home).values()
        if any(folder.copied_from() == self._store.location for folder in folders):
            raise RagError(f"{self._store.location} holds no collection; check that it is mounted")
        return numbers

    def _attempt(self, step: _Step, name: str, number: int) -> None:
        try:
            # While another writer is at work, the step is left for the next round.
            with suppress(Busy):
                step.take(SharedCollection(name, self._store, self._home))
                step.copied[name] = number
            step.problems.pop(name, None)
        except Exception as error:  # One collection's failure must not stop the others.
            step.problems[name] = str(error)
            if isinstance(error, NameTaken):
                self.name_taken = error
        finally:
            del step.working[name]

    def _take_changes(self, folder: SharedCollection) -> None:
        # Releases that did not come from this store keep their own permissions until they are replaced.
        if folder.copied_from() == self._store.location:
            folder.catch_up(encoder=self._encoder.fingerprint)

    def _take_release(self, folder: SharedCollection) -> None:
        """Takes the live release or, if it has another encoder, the last one built with ours."""
        if not (releases := self._store.state(folder.name).releases):
            return
        ours = self._encoder.fingerprint
        if not (release := next((each for each in releases if each.encoder.fingerprint == ours), None)):
            raise RagError(
                f"{self._store.location} has no release of collection {folder.name!r} from this pipeline's "
                f"encoder, {self._encoder.name}; give each encoder an index.shared of its own"
            )
        retry_at, error = self._corrupt.get(release.id, (0, None))
        if error and time.monotonic() < retry_at:
            raise error
        try:
            folder.take_release(release, ours, patience=0)
        except Corrupt as corrupt:
            self._corrupt[release.id] = time.monotonic() + _RETRY_SECONDS, Corrupt(str(corrupt))
            raise

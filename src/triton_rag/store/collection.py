"""A collection in a folder: `snapshot()` reads its state, and `commit(change)` replaces it.

Readers take no lock. A commit holds one for milliseconds: it moves in the segments that the new state lists,
replaces the state's file, and removes the segments that are no longer listed. A command such as `index` also
holds the build lock for its whole run, and alone changes the releases and the permissions.
"""

import fcntl
import logging
import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from msgspec.structs import replace

from triton_rag import paths
from triton_rag.errors import InvalidRequest, RagError
from triton_rag.store.contents import Contents
from triton_rag.store.disk import Corrupt, Stored, file_stamp, read_stored, remove_tree, replace_file, sync
from triton_rag.store.manifest import UPLOADS, Segment
from triton_rag.store.segment import verify_segment
from triton_rag.store.state import State, encode_state
from triton_rag.store.upgrade import PLACES, read_folder_state
from triton_rag.store.workspace import locked, remove_abandoned, remove_unless_locked, workspace

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
Change = Callable[[State], State]

STATE_FILE = "live.json"
# Says that the state is absent on purpose, while the collection is being created or deleted.
_ABSENT_FILE = "deleted.json"
_LOCK_POLL_SECONDS = 0.002
_REREADS = 20
# Room for one entry in the ledger.
_RESERVED_BYTES_A_DOCUMENT = 200
_T = TypeVar("_T")
_log = logging.getLogger(__name__)


class Busy(RagError):
    """Another writer has the lock."""


class Origin(Stored):
    """Marks a folder as the copy of a collection in this shared store."""

    shared: str


class CollectionFolder:
    """Each command, and each write, uses an instance of its own."""

    def __init__(self, name: str, home: Path | None = None) -> None:
        if not NAME.fullmatch(name):
            raise InvalidRequest(
                f"{name[:80]!r} cannot name a collection; use up to 64 ASCII letters, digits, dots, "
                "hyphens and underscores, starting with a letter or digit"
            )
        self.name, self.home, self.path = name, home, collections_root(home) / name
        self.state_file, self.origin = self.path / STATE_FILE, self.path / "shared.json"
        self.embeddings = self.path / "embeddings"
        # The state as of its last change other than to the uploads.
        self._spare = self.path / "spare.json"
        # Blocks that a full disk cannot take, so that access can always be taken away.
        self._reserve = self.path / "reserve"
        self._absent = self.path / _ABSENT_FILE
        # The folders of the segments that wait for a commit, by the paths that they will have.
        self._staged: dict[str, Path] = {}
        self._work = ExitStack()

    def snapshot(self) -> State:
        """Returns the state, which has no release if the collection does not exist."""
        try:
            return read_folder_state(self.state_file)
        except FileNotFoundError:
            return State()
        except Corrupt as error:
            raise Corrupt(f"{error}; {self._cure()}") from None

    def reading(self, read: Callable[[State], _T]) -> _T:
        """Runs a function on the state, and again if a commit took its files away."""
        for _ in range(_REREADS):
            stamp = file_stamp(self.state_file)
            try:
                return read(self.snapshot())
            except (RagError, OSError, sqlite3.DatabaseError) as error:
                if isinstance(error, InvalidRequest) or file_stamp(self.state_file) == stamp:
                    raise
        return read(self.snapshot())

    def locate(self, segment: Segment) -> Path:
        return self._folder_of(segment.path)

    def open(self, segments: Sequence[Segment]) -> Contents:
        return Contents(segments, map(self.locate, segments))

    def verify(self, segments: Iterable[Segment]) -> None:
        for segment in segments:
            verify_segment(self.locate(segment))

    def is_whole(self, segments: Iterable[Segment]) -> bool:
        with suppress(Corrupt):
            self.verify(segments)
            return True
        return False

    def in_each_release(self, state: State, read: Callable[[Contents], Iterable[_T]]) -> Iterator[_T]:
        """Yields what `read` finds. A corrupt release is never served, so it alone may be passed over."""
        for release in state.releases:
            try:
                with self.open(release.segments) as contents:
                    yield from read(contents)
            except (OSError, sqlite3.DatabaseError):
                if self.is_whole(release.segments):
                    raise

    def copied_from(self) -> str | None:
        return read_stored(self.origin, Origin).shared if self.origin.exists() else None

    @contextmanager
    def working(self) -> Iterator[None]:
        """The folders from `new_scratch`, and the segments from `hold`, last until this block ends."""
        outer = self._work
        try:
            with ExitStack() as self._work:
                yield
        finally:
            self._work = outer

    @contextmanager
    def writing(self, patience: float | None = None) -> Iterator[State]:
        """Locks the collection for a command, and yields its state. Raises Busy after `patience` seconds."""
        with self._building(patience), self.working():
            with self._committing():
                self._repair()
            yield self._begin_command()

    def refresh(self, encoder: str | None = None) -> State:
        """Returns the state for a write of uploads. With an encoder, a copy takes up its newest release."""
        return self.snapshot()

    def new_scratch(self) -> Path:
        (folder := self._work.enter_context(workspace(self.path.parent)) / "segment").mkdir()
        return folder

    def stage(self, built: Path, segment: Segment) -> None:
        """Says where a finished segment is. The commit of a state that lists it moves it into place."""
        self._staged[segment.path] = built

    def hold(self, select: Callable[[State], Iterable[Segment]]) -> State:
        """Returns the state, and keeps some of its segments on disk, whatever is committed meanwhile."""
        self._work.callback(self.tidy)
        with self._committing():
            for path in set(map(self.locate, select(state := self.snapshot()))):
                with suppress(FileNotFoundError):
                    self._work.enter_context(locked(path, fcntl.LOCK_SH))
        return state

    def commit(self, change: Change) -> State:
        """Replaces the state with what `change` makes of it. A shared store may call it more than once."""
        with self._committing():
            old = self._own_state()
            if (new := change(old)) == old:
                return old
            self._write(old, new := replace(new, number=old.number + 1))
            return new

    def tidy(self) -> None:
        """Removes the segments that the state does not list, and finishes a deletion."""
        with self._committing(), suppress(Corrupt):
            self._remove_unlisted(self._state_or_absent())

    def settle(self) -> None:
        """Finishes a deletion that was cut short, and gives a reserve to a collection that has none."""
        if self._absent.exists():
            self.tidy()
        if self.state_file.exists() and not _allocated(self._reserve):
            with suppress(OSError, RagError), self._committing():
                if (state := self.snapshot()).live:
                    self._reserve_room(state, encode_state(state))

    def sweep(self) -> None:
        """Erases what failed writes left in a shared store. The caller is a command."""

    def erase_leftovers(self) -> None:
        """Erases all that the state does not list, after waiting for those who hold any of it."""
        for folder in self._unlisted(self.snapshot()):
            with suppress(FileNotFoundError), locked(folder, fcntl.LOCK_EX):
                pass
        self.tidy()
        self.sweep()
        remove_tree(self.embeddings)
        remove_abandoned(self.path.parent)

    def _folder_of(self, path: str) -> Path:
        staged = self._staged.get(path)
        return staged if staged and staged.exists() else self.path / path

    def _begin_command(self) -> State:
        return self._own_state()

    def _own_state(self) -> State:
        if location := self.copied_from():
            raise RagError(
                f"collection {self.name!r} is a copy of the one in {location}; use the --pipeline "
                f"that has this index.shared, or delete {self.origin} to stop sharing it"
            )
        return self._state_or_absent()

    def _state_or_absent(self) -> State:
        """Like `snapshot`, but tells a lost state from none. The caller holds the commit lock."""
        if (state := self.snapshot()).live:
            return state
        if self._absent.exists():
            self._remove_unlisted(state)
        elif self._has_own_uploads() or self._spare.exists():
            raise Corrupt(f"{self.state_file} is missing; {self._cure()}")
        return state

    def _is_repairable(self) -> bool:
        return not self._has_own_uploads() and bool(self._spare.exists() or self.copied_from())

    def _cure(self) -> str:
        if self._is_repairable():
            return f"run `triton-rag index --collection {self.name}`"
        return f"restore the collection from a backup, or move {self.path} away to start afresh"

    def _repair(self) -> None:
        """Replaces a state that is lost or corrupt, if that loses no upload."""
        try:
            self._remove_unlisted(self._state_or_absent())
        except Corrupt:
            if not self._is_repairable():
                raise
            if not self.copied_from():
                spare = read_folder_state(self._spare)
                self._write(State(), spare.with_upload_segments())

    def _write(self, old: State, new: State) -> None:
        """Makes this folder hold the new state. The caller holds the commit lock."""
        if not new.releases:
            with suppress(FileNotFoundError):
                self.state_file.rename(self._absent)
                sync(self.path)
            return self._remove_unlisted(new)
        is_new, data = not self.state_file.exists(), encode_state(new)
        if is_new:
            self._absent.touch()
            sync(self.path)
        if replace(new, number=old.number, uploads=old.uploads) != old:
            self._spare.unlink(missing_ok=True)
        try:
            self._move_in(new.paths)
            replace_file(self.state_file, data)
        except OSError:
            # A collection from an earlier version has no reserve yet, but its file may have room to spare.
            usable = [self._reserve] if old.number else [self._reserve, self.state_file]
            roomy = [file for file in usable if _allocated(file) >= len(data)]
            if new.paths - old.paths or not roomy:
                with suppress(RagError, OSError):
                    self._remove_unlisted(self._state_or_absent())
                raise
            padded = data.ljust(self.state_file.stat().st_size if roomy[0] == self.state_file else 0)
            replace_file(self.state_file, padded, through=roomy[0])
        for folder in self.path.parents[:2] if is_new else ():
            sync(folder)
        # The commit has happened, so nothing below may report it as failed.
        with suppress(OSError):
            self._remove_unlisted(new)
            self._reserve_room(new, data)
            if not self._spare.exists():
                replace_file(self._spare, data)

    def _reserve_room(self, state: State, data: bytes) -> None:
        """Takes as much of what a revocation may need as the disk has left."""
        size = 2 * len(data) + state.releases[0].documents * _RESERVED_BYTES_A_DOCUMENT
        with self._reserve.open("ab") as stream:
            while size:
                with suppress(OSError):
                    return os.posix_fallocate(stream.fileno(), 0, size)
                size //= 2

    def _move_in(self, segment_paths: Iterable[str]) -> None:
        for path in segment_paths:
            if (built := self._folder_of(path)) != (target := self.path / path):
                target.parent.mkdir(exist_ok=True)
                remove_tree(target)
                built.rename(target)
                sync(target.parent)
                sync(self.path)

    def _remove_unlisted(self, state: State) -> None:
        for folder in self._unlisted(state):
            remove_unless_locked(folder)
        if not state.releases and self._absent.exists():
            # The locks stay, since another writer may be waiting for one.
            for path in self.path.iterdir():
                if path.name not in (*PLACES, _ABSENT_FILE) and not path.name.endswith("lock"):
                    remove_tree(path) if path.is_dir() else path.unlink()
            sync(self.path)
        if state.releases or not self._unlisted(state):
            self._absent.unlink(missing_ok=True)

    def _unlisted(self, state: State) -> set[Path]:
        if state.live and not state.number:
            # It was upgraded as it was read, from files that are needed until its first commit.
            return set()
        found = {folder for place in PLACES for folder in (self.path / place).glob("*")}
        return found - {self.path / path for path in state.paths}

    def _has_own_uploads(self) -> bool:
        return any((self.path / UPLOADS).glob("*")) and not self.copied_from()

    @contextmanager
    def _committing(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / "commit.lock").acquire(poll_interval=_LOCK_POLL_SECONDS):
            yield

    @contextmanager
    def _building(self, patience: float | None) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / "lock")
        try:
            lock.acquire(patience or 0)
        except Timeout:
            if patience is not None:
                raise Busy from None
            _log.warning("Waiting for another command that is changing collection %r", self.name)
            lock.acquire()
        try:
            yield
        except (OSError, sqlite3.DatabaseError) as error:
            raise RagError(
                f"cannot update {self.path}: {error}. The live release is whole; "
                "check the disk's free space and permissions, and run the command again"
            ) from None
        finally:
            lock.release()


def _allocated(file: Path) -> int:
    return file.stat().st_blocks * 512 if file.exists() else 0


def collections_root(home: Path | None) -> Path:
    return (home or paths.home()).absolute() / "collections"

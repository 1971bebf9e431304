"""A collection in a shared store, with this home's copy of it.

A commit goes to the store first, so what the store refuses changes nothing here. Whoever loses the race for a
state applies its change again to the winner's. Only a command fails, if another command came between.
"""

import logging
import random
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from triton_rag.errors import RagError
from triton_rag.store.collection import Change, CollectionFolder, Origin
from triton_rag.store.disk import Corrupt, remove_tree, write_stored
from triton_rag.store.manifest import Manifest, Segment
from triton_rag.store.sharing.store import Overtaken, SharedStore, StateTaken, StoreUnavailable
from triton_rag.store.state import State

_RACES = 50
_REREADS = 5
_PAUSE_SECONDS = 0.05
_log = logging.getLogger(__name__)


class NameTaken(RagError):
    """The store and this home each have a collection of their own under one name."""


class SharedCollection(CollectionFolder):
    """The copy has the store's state, but only the releases that it has fetched, so its live one may lag."""

    def __init__(self, name: str, store: SharedStore, home: Path | None = None) -> None:
        super().__init__(name, home)
        self._store = store
        # The newest of the store's states that this writer has seen.
        self._seen = State()
        # For a command: what no other may change while it runs.
        self._basis: object = None
        # What it has uploaded and no state lists yet, each with the count of sweeps at that time.
        self._uploaded: dict[str, int] = {}

    def refresh(self, encoder: str | None = None) -> State:
        local = self.catch_up()
        usable = [each for each in self._seen.releases if encoder in (None, each.encoder.fingerprint)]
        if usable and (not local.live or (encoder and usable[0] != local.live)):
            return self.take_release(usable[0])
        return local

    def catch_up(self, live: Manifest | None = None, encoder: str | None = None) -> State:
        """Returns the copy's state. `live` was fetched. With an encoder, another's uploads are left out."""
        with self.working(), self._committing():
            return self._catch_up(live, encoder)

    def take_release(
        self, release: Manifest, encoder: str | None = None, patience: float | None = None
    ) -> State:
        """Fetches a release, and makes it the copy's live one. Writes go on during the download."""
        with self._building(patience), self.working():
            try:
                if release != self._local().live:
                    self.verify(self._fetch(release.segments, check=True))
            except Corrupt:
                raise Corrupt(
                    f"release {release.id} of collection {self.name!r} is corrupt in {self._store.location}; "
                    "run `triton-rag rollback` on that collection"
                ) from None
            return self.catch_up(release, encoder)

    def commit(self, change: Change) -> State:
        with self.working():
            # The slow part comes before the lock.
            self._upload(path for path, built in self._staged.items() if built.exists())
            with self._committing():
                for _ in range(_RACES):
                    with suppress(StateTaken):
                        return self._try(change)
                    time.sleep(random.uniform(0, _PAUSE_SECONDS))
        raise Overtaken(self._store.changed_meanwhile(self.name))

    def sweep(self) -> None:
        if stray := self._store.parts(self.name) - self._store.state(self.name).paths:
            # Some may belong to a write that is under way. The count tells it to start again.
            swept = self.commit(lambda state: replace(state, sweeps=state.sweeps + 1))
            self._store.delete(self.name, stray - swept.paths)

    def _begin_command(self) -> State:
        self._basis = None
        self.catch_up()
        state = self._seen
        self._basis = _basis(state)
        self._fetch((segment for release in state.releases for segment in release.segments), check=True)
        return self.catch_up(state.live)

    def _try(self, change: Change) -> State:
        try:
            local, old = self._catch_up(), self._seen
            if set(self._uploaded.values()) - {old.sweeps} or (old.live and not local.live):
                raise Overtaken(self._store.changed_meanwhile(self.name))
            changed = change(replace(old if self._basis and old.live else local, sweeps=old.sweeps))
            # A write of uploads keeps the store's releases, which may be ahead of the copy's.
            is_own = self._basis is not None or not (old.live and changed.live)
            new = replace(changed, number=old.number, releases=changed.releases if is_own else old.releases)
            self._upload(new.paths - old.paths)
        except Exception:
            # Only this refusal is certain. If the store fails later on, it may have taken the state.
            self._discard(self._uploaded)
            raise
        if new != old:
            self._store.create(self.name, new := replace(new, number=old.number + 1))
        self._seen, self._basis = new, self._basis and _basis(new)
        self._discard([*old.paths, *self._uploaded])
        return self._adopt(new, changed.live)

    def _catch_up(self, live: Manifest | None = None, encoder: str | None = None) -> State:
        """Reads the store again if a later state retired what this one was downloading."""
        for rereads in count():
            self._seen = state = self._store.state(self.name)
            if self._basis not in (None, _basis(state)):
                raise Overtaken(self._store.changed_meanwhile(self.name))
            try:
                return self._take_up(state, live, encoder)
            except (Corrupt, StoreUnavailable, OSError):
                if rereads == _REREADS or self._store.state(self.name).number == state.number:
                    # What was deleted or restricted must not stay open for as long as the download fails.
                    if self.copied_from() == self._store.location:
                        left = (own := self._local()).uploads.outdated_by(state.uploads)
                        if left != own.uploads:
                            self._write(own, replace(own, uploads=left))
                    raise
        raise AssertionError

    def _take_up(self, state: State, live: Manifest | None, encoder: str | None) -> State:
        own, location = self._local(), self._store.location
        if self.copied_from() != location:
            if not state.live:
                return own
            self._require_replaceable(own, state)
            own = State()
        elif not state.number:
            raise RagError(
                f"{location} no longer holds collection {self.name!r}; check that it is "
                f"mounted, or delete {self.origin} to fill it again from this machine"
            )
        elif own.live and (not state.live or state.collection_id != own.collection_id):
            # It was deleted, even if another has its name by now.
            self._write(own, own := State())
        if own.live and own.permissions != state.permissions:
            # A revocation waits for no download.
            self._write(own, own := replace(own, permissions=state.permissions))
        # A command that found no collection takes the empty release with which a put has since made one.
        if not (
            live := live if live in state.releases else own.live or (state.live if self._basis else None)
        ):
            return own
        if encoder and not state.uploads.fit(encoder):
            state = replace(state, uploads=own.uploads.outdated_by(state.uploads))
        self.verify(self._fetch(state.uploads.segments))
        return self._adopt(state, live)

    def _adopt(self, state: State, live: Manifest | None) -> State:
        own = self._local()
        others = (each for each in state.releases if each != live)
        fetched = [each for each in others if all(self.locate(part).exists() for part in each.segments)]
        local = replace(state, releases=(live, *fetched) if live else ())
        if live and self.copied_from() != self._store.location:
            write_stored(self.origin, Origin(self._store.location))
        if local != own and (live or own.live):
            self._write(own, local)
        if local.purges != own.purges:
            remove_tree(self.embeddings)
        return local

    def _local(self) -> State:
        """Returns the state in this folder. A copy's is never worth more than the store's."""
        try:
            return self._state_or_absent()
        except Corrupt:
            if self.copied_from():
                return State()
            raise

    def _require_replaceable(self, own: State, state: State) -> None:
        """Raises if the store's state would replace releases or writes that exist nowhere else."""
        has_own_writes = own.uploads.removals or own.uploads.segments
        has_own_writes = has_own_writes and own.uploads.segments != state.uploads.segments
        own_releases = {each.id for each in own.releases} - {each.id for each in state.releases}
        if (has_own_writes or own_releases) and not self.copied_from():
            raise NameTaken(
                f"{self._store.location} holds a collection {self.name!r}, which would replace the unshared "
                f"one in {self.path}; move or delete that folder, or set TRITON_RAG_HOME to another home"
            )

    def _fetch(self, segments: Iterable[Segment], *, check: bool = False) -> list[Segment]:
        """Stages those that this folder lacks or, with `check`, has a corrupt copy of, and returns them."""
        fetched = []
        for segment in {segment.path: segment for segment in segments}.values():
            if not (self.is_whole([segment]) if check else self.locate(segment).exists()):
                self._store.download(self.name, segment.path, scratch := self.new_scratch())
                self.stage(scratch, segment)
                fetched.append(segment)
        return fetched

    def _upload(self, paths: Iterable[str]) -> None:
        for path in set(paths) - self._uploaded.keys() - self._seen.paths:
            self._uploaded[path] = self._seen.sweeps
            try:
                self._store.upload(self.name, path, self._folder_of(path))
            except StoreUnavailable:
                self._discard(self._uploaded)
                raise

    def _discard(self, paths: Collection[str]) -> None:
        """Deletes what no state lists. A failure does not change the outcome of the write."""
        unlisted = set(paths) - self._seen.paths
        self._uploaded = {}
        self._staged = {path: built for path, built in self._staged.items() if path not in unlisted}
        try:
            self._store.delete(self.name, unlisted)
        except StoreUnavailable as error:
            _log.error("Unused files of collection %r stay in the store: %s", self.name, error)


def open_collection(name: str, store: SharedStore | None, home: Path | None = None) -> CollectionFolder:
    return SharedCollection(name, store, home) if store else CollectionFolder(name, home)


def _basis(state: State) -> object:
    # The empty release with which a put creates a collection is in no command's way.
    return [each.id for each in state.releases if each.recipe.sources], state.permissions, state.purges

"""Keeps the live release of every collection loaded and current, for a server.

FAISS is imported only when a `Catalog` is created, so the checks in this module stay cheap.
"""

import logging
import resource
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.models.encoder import EncoderIdentity
from triton_rag.settings.index import IndexSettings
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.disk import Corrupt
from triton_rag.store.listing import DEFAULT, choose_collection, collection_folders, live_collections
from triton_rag.store.manifest import Manifest
from triton_rag.store.sharing.follower import Follower

if TYPE_CHECKING:
    from triton_rag.search.release import Release
    from triton_rag.search.served import ServedCollection

_POLL_SECONDS = 0.25
# A collection that is being written to is looked at more often, so that few requests have to load a write.
_BUSY_POLL_SECONDS = 0.01
_BUSY_SECONDS = 2
# One collection's load holds up the next for no longer than this. So quick ones still take turns.
_PATIENCE_SECONDS = 0.05
_log = logging.getLogger(__name__)


class Catalog:
    def __init__(
        self, settings: IndexSettings, encoder: EncoderIdentity, gpu: int | None, *, home: Path | None = None
    ) -> None:
        from triton_rag.search.gpu import require_gpu

        if gpu is not None:
            require_gpu(gpu)
        # Each large segment keeps a few files open, and the usual soft limit is only 1,024.
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._settings, self._encoder, self._gpu, self._home = settings, encoder, gpu, home or paths.home()
        self._served: dict[str, ServedCollection] = {}
        self._listing = threading.Lock()
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._keep_refreshing, name="catalog", daemon=True)
        # For each collection, the thread that last loaded it. Only the watcher changes this.
        self._loads: dict[ServedCollection, threading.Thread] = {}
        self._follower: Follower | None = None
        self.refresh()

    def get(self, collection: str | None) -> "Release":
        """Returns the collection with every write and revocation that is on disk by now."""
        served = self._served.get(DEFAULT if collection is None else collection)
        if served is None or not served.folder.state_file.exists():
            existing = self._list()
            served = existing[choose_collection(collection, existing)]
        return served.current()

    def collections(self) -> "list[ServedCollection]":
        return list(self._served.values())

    @property
    def behind_shared_store(self) -> bool:
        """Whether the shared store may hold changes that this server has not taken up."""
        return bool(self._follower and self._follower.is_behind)

    def refresh(self) -> None:
        for served in self._list().values():
            served.refresh()

    def watch(self) -> None:
        self._watcher.start()
        if self._settings.shared:
            self._follower = Follower(self._settings.shared, self._encoder, self._home)
            self._follower.start()

    def close(self) -> None:
        self._closed.set()
        if self._follower:
            self._follower.close()
        if self._watcher.is_alive():
            self._watcher.join()
        for load in self._loads.values():
            load.join()
        self._served, self._loads = {}, {}

    def _keep_refreshing(self) -> None:
        refresh_at = 0.0
        while not self._closed.wait(_BUSY_POLL_SECONDS if (busy := self._busy()) else _POLL_SECONDS):
            try:
                self._start_loads(busy)
                if time.monotonic() >= refresh_at:
                    self._start_loads(self._list().values())
                    refresh_at = time.monotonic() + _POLL_SECONDS
            except OSError as error:
                _log.error("Cannot look for new releases: %s", error)
                self._closed.wait(_POLL_SECONDS * 10)

    def _start_loads(self, collections: "Iterable[ServedCollection]") -> None:
        """Gives each collection that has changed a thread of its own, since a large release takes minutes."""
        self._loads = {served: load for served, load in self._loads.items() if load.is_alive()}
        for served in collections:
            if served not in self._loads and served.needs_refresh:
                load = threading.Thread(target=served.refresh, name="catalog", daemon=True)
                load.start()
                self._loads[served] = load
                load.join(_PATIENCE_SECONDS)

    def _busy(self) -> "list[ServedCollection]":
        since = time.monotonic() - _BUSY_SECONDS
        return [served for served in self._served.values() if served.changed_at > since]

    def _list(self) -> "dict[str, ServedCollection]":
        from triton_rag.search.served import ServedCollection

        with self._listing:
            self._served = {
                name: self._served.get(name)
                or ServedCollection(
                    CollectionFolder(name, self._home), self._settings, self._encoder, self._gpu
                )
                for name in live_collections(self._home)
            }
            return self._served


def live_manifests(home: Path | None = None) -> dict[str, Manifest]:
    """Returns each collection's live manifest, with the uploads. Any that cannot be read is left out."""
    manifests = {}
    for name, folder in collection_folders(home).items():
        with suppress(RagError, OSError):
            manifests[name] = _live_manifest(folder)
    return manifests


def check_servable(
    encoder: EncoderIdentity, settings: IndexSettings | None = None, home: Path | None = None
) -> None:
    """Raises for the problems that can be found without loading a release.

    A collection that is corrupt, or from another encoder, is an error only if no other can be served.
    """
    home = home or paths.home()
    if settings and settings.shared:
        _fetch(settings.shared, encoder, home)
    folders = collection_folders(home)
    if not folders:
        _log.warning("There is no index in %s yet; run `triton-rag index FOLDER`, or put a document", home)
        return
    errors = unservable(encoder, home)
    if len(errors) == len(folders):
        raise errors[0]


def unservable(encoder: EncoderIdentity, home: Path | None = None) -> list[RagError]:
    """Returns why each collection that a server with this encoder would refuse cannot be served."""
    errors = []
    for folder in collection_folders(home).values():
        try:
            _live_manifest(folder).require_encoder(encoder)
        except RagError as error:
            errors.append(error)
    return errors


def _fetch(location: str, encoder: EncoderIdentity, home: Path) -> None:
    """Copies the shared store's live releases into the home.

    If the store is out of reach but the home has a copy, the server starts anyway, and its catalog logs the
    problem.
    """
    follower = Follower(location, encoder, home)
    follower.follow()
    if follower.name_taken:
        raise follower.name_taken
    if follower.problem and not collection_folders(home):
        raise RagError(follower.problem)


def _live_manifest(folder: CollectionFolder) -> Manifest:
    if (live := (state := folder.snapshot()).live) is None:
        raise Corrupt(f"collection {folder.name!r} has no live release; run `triton-rag index`")
    return state.with_uploads(live)

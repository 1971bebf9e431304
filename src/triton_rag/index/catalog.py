"""Keeps the live release of every collection loaded and current, for a server.

FAISS is imported only when a `Catalog` is created, so the checks in this module stay cheap.
"""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.index.access.permissions import read_ledger
from triton_rag.index.sharing.follower import Follower
from triton_rag.index.storage.collection import CollectionFolder, choose_collection, collection_folders
from triton_rag.index.storage.disk import Corrupt, file_stamp
from triton_rag.index.storage.manifest import Manifest, read_manifest
from triton_rag.models.encoder import EncoderIdentity
from triton_rag.settings.index import IndexSettings

if TYPE_CHECKING:
    from triton_rag.index.release import Release

_POLL_SECONDS = 0.25
# A release may fail to load for a temporary reason, such as a full GPU. Retries are spaced out because each
# one reads the whole release.
_RETRY_SECONDS = 60
_log = logging.getLogger(__name__)


@dataclass
class _Entry:
    folder: CollectionFolder
    release: "Release | None" = None
    ledger_stamp: object = None
    error: str = ""
    refused_id: str | None = None
    retry_at: float = 0


class Catalog:
    def __init__(
        self, settings: IndexSettings, encoder: EncoderIdentity, gpu: int | None, *, home: Path | None = None
    ) -> None:
        from triton_rag.index.search.gpu import require_gpu

        if gpu is not None:
            require_gpu(gpu)
        self._settings, self._encoder, self._gpu, self._home = settings, encoder, gpu, home or paths.home()
        self._entries: dict[str, _Entry] = {}
        self._refreshing = threading.Lock()
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._keep_refreshing, name="catalog", daemon=True)
        self._follower: Follower | None = None
        self.refresh()

    def get(self, collection: str | None) -> "Release":
        entries = self._entries
        entry = entries[choose_collection(collection, entries)]
        if entry.release is None:
            raise RagError(entry.error)
        return entry.release

    def releases(self) -> "list[Release]":
        return [entry.release for entry in self._entries.values() if entry.release]

    @property
    def behind_shared_store(self) -> bool:
        """Whether the shared store may hold changes that this server has not taken up."""
        return bool(self._follower and self._follower.is_behind)

    def refresh(self) -> None:
        with self._refreshing:
            folders = collection_folders(self._home)
            entries = {name: self._entries.get(name) or _Entry(folder) for name, folder in folders.items()}
            for entry in entries.values():
                self._update(entry)
            self._entries = entries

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
        self._entries = {}

    def _keep_refreshing(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            try:
                self.refresh()
            except OSError as error:
                _log.error("Cannot look for new releases: %s", error)
                self._closed.wait(_POLL_SECONDS * 10)

    def _update(self, entry: _Entry) -> None:
        try:
            # Permissions are updated first, so that revocations apply even if the new release is refused.
            self._follow_ledger(entry)
            self._follow_pointer(entry)
        except Exception as error:  # One collection's failure must not stop the others.
            if str(error) != entry.error:
                serving = f"still serves {entry.release.id}" if entry.release else "cannot be served"
                _log.error("Collection %r %s: %s", entry.folder.name, serving, error)
            entry.error = str(error)

    def _follow_ledger(self, entry: _Entry) -> None:
        stamp = file_stamp(entry.folder.permissions)
        if entry.release and stamp != entry.ledger_stamp:
            entry.release.bind(read_ledger(entry.folder.permissions))
            entry.ledger_stamp = stamp

    def _follow_pointer(self, entry: _Entry) -> None:
        from triton_rag.index.release import Release

        live_id = entry.folder.live_id()
        if live_id is None or (entry.release and entry.release.id == live_id):
            return
        if live_id == entry.refused_id and time.monotonic() < entry.retry_at:
            return
        stamp, ledger = file_stamp(entry.folder.permissions), read_ledger(entry.folder.permissions)
        entry.refused_id, entry.retry_at = live_id, time.monotonic() + _RETRY_SECONDS
        folder = entry.folder.release(live_id)
        read_manifest(folder).require_encoder(self._encoder)
        entry.release = Release(folder, self._settings, ledger, self._gpu)
        entry.ledger_stamp, entry.refused_id, entry.error = stamp, None, ""
        _log.info("Collection %r now serves release %s", entry.folder.name, live_id)


def live_manifests(home: Path | None = None) -> dict[str, Manifest]:
    """Returns each collection's live manifest, by name, leaving out any that cannot be read."""
    manifests = {}
    for name, folder in collection_folders(home).items():
        with suppress(RagError, OSError):
            manifests[name] = _live_manifest(folder)
    return manifests


def check_servable(
    encoder: EncoderIdentity, settings: IndexSettings | None = None, home: Path | None = None
) -> None:
    """Raises for the problems that can be found without loading a release.

    A corrupt collection is an error only if every collection is corrupt.
    """
    home = home or paths.home()
    if settings and settings.shared:
        _fetch(settings.shared, encoder, home)
    folders = collection_folders(home)
    if not folders:
        raise RagError(f"there is no index in {home}; run `triton-rag index FOLDER` first")
    corrupt = []
    for folder in folders.values():
        try:
            _live_manifest(folder).require_encoder(encoder)
        except Corrupt as error:
            corrupt.append(error)
    if len(corrupt) == len(folders):
        raise corrupt[0]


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
    if (live_id := folder.live_id()) is None:
        raise Corrupt(f"collection {folder.name!r} has no live release; run `triton-rag index`")
    return read_manifest(folder.release(live_id))

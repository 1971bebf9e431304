"""Keeps one collection current for a server.

Each request first looks whether the state has changed, and takes up what has. So a
write or a revocation holds from the moment that it is on disk. Only a large new release loads in the
background, while the old one is served with the new uploads and permissions.
"""

import logging
import threading
import time
from contextlib import suppress

from triton_rag.errors import RagError, Unavailable, UnknownCollection
from triton_rag.models.encoder import EncoderIdentity
from triton_rag.search.loader import ReleaseLoader
from triton_rag.search.release import Release
from triton_rag.settings.index import IndexSettings
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.disk import file_stamp
from triton_rag.store.manifest import SMALL_ROWS, Manifest
from triton_rag.store.state import State, Uploads

# A release may fail to load for a temporary reason, such as a full GPU. Retries are spaced out because each
# one reads the whole release.
_RETRY_SECONDS = 60
_log = logging.getLogger(__name__)


class ServedCollection:
    def __init__(
        self, folder: CollectionFolder, settings: IndexSettings, encoder: EncoderIdentity, gpu: int | None
    ) -> None:
        self.folder, self._encoder = folder, encoder
        self.release: Release | None = None
        # When it last took up a change, after the first load.
        self.changed_at = 0.0
        self._loader = ReleaseLoader(folder, settings, gpu)
        # The newest state that could be read, and what `release` has of it or of an earlier one.
        self.state = State()
        self._manifest: Manifest | None = None
        self._uploads = Uploads()
        self._seen: object = None
        # The live release, while it is left to `refresh` to load.
        self._awaited: Manifest | None = None
        # The last failure, and when to try again.
        self._error, self._retry_at = "", 0.0
        self._lock = threading.Lock()

    def current(self) -> Release:
        self._catch_up()
        if release := self.release:
            return release
        if self._error:
            raise RagError(self._error)
        if self._awaited:
            raise Unavailable(f"collection {self.folder.name!r} is still loading; try again shortly")
        raise UnknownCollection(f"there is no collection {self.folder.name!r}")

    @property
    def is_behind(self) -> bool:
        return bool(self._awaited or self._error)

    @property
    def needs_refresh(self) -> bool:
        return self._stamp() != self._seen or self._is_load_due

    @property
    def _is_load_due(self) -> bool:
        return bool(self._awaited or self._error) and time.monotonic() >= self._retry_at

    def refresh(self) -> None:
        """Takes up every change, however long that takes."""
        self._catch_up()
        if not self._is_load_due:
            return
        try:
            opened = list(self._loader.open_segments(self._awaited)) if self._awaited else []
        except Exception as error:  # One collection's failure must not stop the others.
            self._report(error)
        else:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            self._catch_up(again=True)
            del opened

    def _catch_up(self, *, again: bool = False) -> None:
        if self._stamp() == self._seen and not again:
            return
        with self._lock:
            if (stamp := self._stamp()) == self._seen and not again:
                return
            self.changed_at = time.monotonic() if self.release else 0.0
            self._seen = None
            try:
                self.folder.reading(self._follow)
            except Exception as error:
                self._serve_what_is_left()
                self._report(error)
            self._seen = stamp

    def _stamp(self) -> object:
        try:
            return file_stamp(self.folder.state_file)
        except OSError as error:
            return str(error)

    def _follow(self, state: State) -> None:
        if not state.live or state.collection_id != self.state.collection_id:
            self.release = self._manifest = None
        awaited, self._awaited, self.state = self._awaited, None, state
        if not (manifest := state.live):
            self._error = ""
            return
        manifest.require_encoder(self._encoder)
        if self._loader.rows_to_open(manifest.segments) > SMALL_ROWS:
            self._awaited = manifest
            if manifest != awaited:
                self._error, self._retry_at = "", 0
            # If the old release's files are gone, new uploads can only be searched beside the new one.
            with suppress(RagError):
                if self._manifest:
                    self._serve(self._manifest, state.uploads)
                return
            if self._error:
                raise RagError(self._error)
        self._serve(manifest, state.uploads)
        self._awaited, self._error, self._retry_at = None, "", 0

    def _serve(self, manifest: Manifest, uploads: Uploads) -> None:
        if not uploads.fit(self._encoder.fingerprint):
            raise RagError(f"the uploads of collection {self.folder.name!r} are from another encoder")
        self.release = self._loader.load(
            State(uploads=uploads).with_uploads(manifest), self.state.permissions
        )
        if manifest != self._manifest:
            _log.info("Collection %r now serves release %s", self.folder.name, manifest.id)
        self._manifest, self._uploads = manifest, uploads

    def _serve_what_is_left(self) -> None:
        """Keeps the old release, with the newest permissions and as much of the uploads as is safe."""
        if self._manifest is None:
            return
        with suppress(Exception):
            return self._serve(self._manifest, self.state.uploads)
        try:
            self._serve(self._manifest, self._uploads.outdated_by(self.state.uploads))
        except Exception:
            self.release = None

    def _report(self, error: Exception) -> None:
        if str(error) != self._error:
            serving = f"still serves {self.release.id}" if self.release else "cannot be served"
            _log.error("Collection %r %s: %s", self.folder.name, serving, error)
        self._error, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS

"""Puts, reads and deletes documents for a server."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from triton_rag.errors import AccessDenied, InvalidRequest, RagError, Unavailable
from triton_rag.feedback.log import QuestionLog
from triton_rag.ingest.uploads import lookup, rules
from triton_rag.ingest.uploads.compaction import Compactor
from triton_rag.ingest.uploads.model import (
    CannotWrite,
    DocumentInfo,
    DocumentPage,
    Original,
    PutResult,
    Upload,
)
from triton_rag.ingest.uploads.parser import UploadParser
from triton_rag.ingest.uploads.putting import Outdated, blaming
from triton_rag.ingest.uploads.snapshot import Snapshot
from triton_rag.ingest.uploads.writing import BeforeCommit, Writer, existing
from triton_rag.search.visibility import Viewer
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.collection import CollectionFolder, collections_root
from triton_rag.store.disk import Corrupt
from triton_rag.store.listing import settle_collections
from triton_rag.store.sharing.store import Overtaken, SharedStore, StoreUnavailable
from triton_rag.store.sharing.writer import open_collection
from triton_rag.store.state import State, Sync
from triton_rag.store.workspace import workspace

# The caller's groups. None skips every rule about documents.
Groups = Collection[str] | None

_ATTEMPTS = 5
_T = TypeVar("_T")
_log = logging.getLogger(__name__)


class DocumentService:
    """Safe to use from several threads, and beside other processes. Every method blocks.

    When a write returns, it is on disk and in the shared store, and the next search in this home sees it.
    `before_commit` is called once, under the lock and after every check.
    """

    def __init__(self, pipeline: Pipeline, home: Path | None = None) -> None:
        self._pipeline, self._home = pipeline, home
        self._parser: UploadParser | None = None
        self._compactor = Compactor(self._folder, pipeline.index)
        self._loading = threading.Lock()
        settle_collections(home)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yields a temporary folder for the bodies of requests."""
        with ExitStack() as cleanup:
            with _reporting_failures():
                folder = cleanup.enter_context(workspace(collections_root(self._home)))
            yield folder

    def put(
        self,
        collection: str,
        uploads: Sequence[Upload],
        groups: Groups,
        *,
        before_commit: BeforeCommit | None = None,
        abandoned: Future[None] | None = None,
    ) -> list[PutResult]:
        """Stores all of the uploads or none, and creates the collection if need be.

        Once `abandoned` is done, it stops with CancelledError, unless it has got as far as its commit.
        """
        if not uploads:
            raise InvalidRequest("there is no document to put")
        checked: dict[str, Upload] = {}
        for row, given in enumerate(uploads):
            with blaming(row):
                upload = rules.checked_upload(given, self._viewer(groups), self._pipeline.documents)
                if checked.setdefault(upload.id, upload) is not upload:
                    raise InvalidRequest(f"the id {upload.id!r} comes twice in this call")

        def put(writer: Writer) -> list[PutResult]:
            with self._loaded().for_put(abandoned or Future()) as parser:
                return writer.put(list(checked.values()), parser)

        return self._write(collection, groups, before_commit, put)

    def delete(
        self, collection: str, doc_id: str, groups: Groups, *, before_commit: BeforeCommit | None = None
    ) -> list[str]:
        """Deletes an uploaded document, or all records of an uploaded file, and returns their ids."""
        deleted = self._write(collection, groups, before_commit, lambda writer: writer.delete(doc_id))
        self._erase_questions(lambda log: log.remove_answers(collection, deleted))
        return deleted

    def delete_collection(
        self, collection: str, groups: Groups, *, before_commit: BeforeCommit | None = None
    ) -> int:
        """Deletes a collection with all its releases, and returns how many documents it had."""
        count = self._write(collection, groups, before_commit, Writer.delete_collection)
        self._erase_questions(lambda log: log.erase_collection(collection))
        return count

    def original(self, collection: str, doc_id: str, groups: Groups) -> Original:
        return self._read(collection, groups, lambda snapshot: lookup.original(snapshot, doc_id))

    def text(self, collection: str, doc_id: str, groups: Groups) -> tuple[DocumentInfo, str]:
        return self._read(collection, groups, lambda snapshot: lookup.text(snapshot, doc_id))

    def list_documents(
        self,
        collection: str,
        groups: Groups,
        *,
        after: str | None = None,
        limit: int = 100,
        prefix: str = "",
        containing: str = "",
    ) -> DocumentPage:
        """Returns a page of the documents that the caller may see, in order of id."""
        return self._read(
            collection, groups, lambda each: lookup.list_documents(each, after, limit, prefix, containing)
        )

    def sync(self, collection: str, groups: Groups) -> Sync:
        """Returns when `index` last ran to its end, and the problems that the caller may know of."""
        sync, viewer = self._read(collection, groups, lambda each: each.state.sync), self._viewer(groups)
        visible = tuple(problem for problem in sync.problems if viewer.may_see(problem.label))
        return Sync(sync.time, visible, len(visible))

    def close(self) -> None:
        if self._parser:
            self._parser.close()
        self._compactor.close()

    def _read(self, collection: str, groups: Groups, read: Callable[[Snapshot], _T]) -> _T:
        folder = CollectionFolder(collection, self._home)

        def attempt(state: State) -> _T:
            with Snapshot(folder, existing(folder, state), self._viewer(groups)) as snapshot:
                return read(snapshot)

        try:
            return folder.reading(attempt)
        except Corrupt as error:
            _log.error("Cannot read collection %r: %s", collection, error)
            raise RagError(f"collection {collection!r} is damaged; the server's log says where") from None

    def _write(
        self,
        collection: str,
        groups: Groups,
        before_commit: BeforeCommit | None,
        write: Callable[[Writer], _T],
    ) -> _T:
        callbacks = [before_commit] if before_commit else []

        def once(doc_ids: list[str]) -> None:
            if callbacks:
                callbacks.pop()(doc_ids)

        def attempt() -> _T:
            result = write(Writer(self._folder(collection), self._viewer(groups), self._pipeline.index, once))
            self._compactor.note_write(collection)
            return result

        with _reporting_failures():
            for _ in range(_ATTEMPTS - 1):
                with suppress(Outdated, Overtaken):
                    return attempt()
            return attempt()

    def _erase_questions(self, erase: Callable[[QuestionLog], int]) -> None:
        """The deletion has been made by now, so a broken log must not report it as failed."""
        try:
            erase(QuestionLog(self._home))
        except Unavailable as error:
            _log.error("Logged answers may still quote what was deleted: %s", error)

    def _viewer(self, groups: Groups) -> Viewer:
        return Viewer(groups, self._pipeline.index.unlabelled_groups)

    def _folder(self, collection: str) -> CollectionFolder:
        return open_collection(collection, self._store, self._home)

    @cached_property
    def _store(self) -> SharedStore | None:
        return SharedStore(location) if (location := self._pipeline.index.shared) else None

    def _loaded(self) -> UploadParser:
        with self._loading:
            self._parser = self._parser or UploadParser(self._pipeline)
            return self._parser


@contextmanager
def _reporting_failures() -> Iterator[None]:
    """Logs the server's own failures, whose messages hold its paths, and gives the caller a plain cause."""
    try:
        yield
    except (InvalidRequest, AccessDenied, CannotWrite):
        raise
    except (RagError, OSError, sqlite3.Error) as error:
        _log.error("A write failed: %s", error)
        cause = "the server's log says why"
        if isinstance(error, OSError | sqlite3.Error):
            cause = getattr(error, "strerror", None) or str(error)
        elif isinstance(error, StoreUnavailable):
            cause = "this server cannot write to the shared store"
        raise CannotWrite(f"the write could not be stored: {cause}") from None

"""Reads and changes documents for one caller. The HTTP routes and the MCP tools both call it.

The caller's right to write and its collections are checked here. `DocumentService` applies the groups.
"""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from triton_rag.errors import UnknownCollection
from triton_rag.gateway.auth.audit import Action
from triton_rag.gateway.errors import HttpError
from triton_rag.gateway.service import Service
from triton_rag.ingest.uploads.model import DocumentInfo, DocumentPage, Original, PutResult, Upload
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.state import Sync

T = TypeVar("T")

# Writes can wait long for a lock, so they stay out of the default pool, which reads use. Deletions, and puts
# of up to each of these sizes, have their own threads, so that no small write queues behind a large one.
_putting = {
    size: ThreadPoolExecutor(threads, "put") for size, threads in ((64 << 10, 8), (2 << 20, 4), (math.inf, 2))
}
_deleting = ThreadPoolExecutor(8, thread_name_prefix="delete")
_staging = ThreadPoolExecutor(4, thread_name_prefix="staging")


class Documents:
    """The documents of one collection."""

    def __init__(self, service: Service, collection: str) -> None:
        self._service, self._collection = service, collection
        self._store, self._caller = service.resources.documents, service.caller

    async def page(self, after: str | None, limit: int, prefix: str, containing: str) -> DocumentPage:
        listing = partial(
            self._store.list_documents, after=after, limit=limit, prefix=prefix, containing=containing
        )
        page = await self._call(listing)
        self._audit("list", [document.id for document in page.documents])
        return page

    async def sync(self) -> Sync:
        sync = await self._call(self._store.sync)
        if sync.problems:
            self._audit("list", [problem.id for problem in sync.problems])
        return sync

    async def text(self, doc_id: str) -> tuple[DocumentInfo, str]:
        found = await self._call(self._store.text, doc_id)
        self._audit("read", [doc_id])
        return found

    @contextlib.asynccontextmanager
    async def original(self, doc_id: str) -> AsyncIterator[Original]:
        original = await self._call(self._store.original, doc_id)
        with original.stream:
            self._audit("read", [doc_id])
            yield original

    async def put(self, receive: Callable[[Path], Awaitable[list[Upload]]]) -> list[PutResult]:
        """Stores the files that `receive` writes into a folder. It is called only if the caller may write."""
        self._check_may_write()
        abandoned, cleanup = Future[None](), contextlib.ExitStack()
        put = partial(self._store.put, before_commit=partial(self._audit, "put"), abandoned=abandoned)
        try:
            folder = await _outcome(_staging.submit(cleanup.enter_context, self._store.staging()))
            uploads = await receive(folder)
            size = sum(upload.path.stat().st_size for upload in uploads)
            threads = _putting[min(limit for limit in _putting if size <= limit)]
            with self._missing_as_404():
                return await _outcome(
                    threads.submit(put, self._collection, uploads, self._caller.groups), abandoned
                )
        finally:
            await asyncio.shield(asyncio.wrap_future(_staging.submit(cleanup.close)))

    async def delete(self, doc_id: str) -> list[str]:
        """Returns the ids that were removed, which for a JSON Lines file are those of its records."""
        self._check_may_write()
        delete = partial(self._store.delete, before_commit=partial(self._audit, "delete"))
        return await self._call(delete, doc_id, threads=_deleting)

    async def delete_collection(self) -> None:
        self._check_may_write()
        audit = partial(self._audit, "delete_collection")
        await self._call(partial(self._store.delete_collection, before_commit=audit), threads=_deleting)

    def _check_may_write(self) -> None:
        if not self._caller.may_write:
            raise HttpError(403, "write_denied", f"you may not change documents; {self._way_to_write()}")
        # This refuses a name that no collection can have, before any file is received.
        if not self._caller.may_use(CollectionFolder(self._collection).name):
            raise HttpError(403, "write_denied", f"you may not change the collection {self._collection!r}")

    def _way_to_write(self) -> str:
        if self._caller.account and not self._caller.key:
            return "that needs a group in gateway.oidc.write_groups"
        keyless = "" if self._caller.key else ", or the setting gateway.keyless_writes"
        return f"that needs a key from `triton-rag keys create NAME --write`{keyless}"

    async def _call(self, method: Callable[..., T], *arguments: Any, threads: Executor | None = None) -> T:
        with self._missing_as_404():
            if not self._caller.may_use(self._collection):
                raise UnknownCollection
            call = partial(method, self._collection, *arguments, self._caller.groups)
            return await asyncio.get_running_loop().run_in_executor(threads, call)

    def _audit(self, action: Action, documents: list[str]) -> None:
        service = self._service
        service.resources.audit.record(
            self._caller, service.request_id, service.path, self._collection, documents, action
        )

    @contextlib.contextmanager
    def _missing_as_404(self) -> Iterator[None]:
        """Gives a forbidden collection and a missing one the same words, which name no other."""
        try:
            yield
        except UnknownCollection as error:
            raise HttpError(404, error.code, f"there is no collection {self._collection[:80]!r}") from None


async def _outcome(work: Future[T], abandoned: Future[None] | None = None) -> T:
    """If the client hangs up, it stops work that has begun, and waits since that needs the staged files."""
    try:
        return await asyncio.wrap_future(work)
    finally:
        if not (work.cancel() or work.done()):
            if abandoned:
                _staging.submit(abandoned.set_result, None)
            await asyncio.gather(asyncio.wrap_future(work), return_exceptions=True)

"""Reads and changes documents for one caller. The HTTP routes and the MCP tools both call it.

The caller's right to write and its collections are checked here. `DocumentService` applies the groups.
"""

import asyncio
import contextlib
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

T = TypeVar("T")

# Writes can wait long for a lock, so they stay out of the default pool, which reads use. Each kind has
# threads of its own, so that a deletion never queues behind a long file.
_putting = ThreadPoolExecutor(8, thread_name_prefix="put")
_deleting = ThreadPoolExecutor(8, thread_name_prefix="delete")
_staging = ThreadPoolExecutor(4, thread_name_prefix="staging")


class Documents:
    """The documents of one collection."""

    def __init__(self, service: Service, collection: str) -> None:
        self._service, self._collection = service, collection
        self._store, self._caller = service.resources.documents, service.caller

    async def page(self, after: str | None, limit: int, prefix: str) -> DocumentPage:
        listing = partial(self._store.list_documents, after=after, limit=limit, prefix=prefix)
        page = await self._call(listing)
        self._audit("list", [document.id for document in page.documents])
        return page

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
        put = partial(self._store.put, before_commit=partial(self._audit, "put"))
        cleanup = contextlib.ExitStack()
        try:
            folder = await _outcome(_staging.submit(cleanup.enter_context, self._store.staging()))
            uploads = await receive(folder)
            with self._missing_as_404():
                return await _outcome(_putting.submit(put, self._collection, uploads, self._caller.groups))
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


async def _outcome(work: Future[T]) -> T:
    """Waits for work that has begun even if the client hangs up, since it needs the staged files."""
    try:
        return await asyncio.wrap_future(work)
    finally:
        if not (work.cancel() or work.done()):
            await asyncio.gather(asyncio.wrap_future(work), return_exceptions=True)

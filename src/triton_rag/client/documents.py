"""The clients' methods for documents and collections, which only the gateway serves."""

import json
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

from triton_rag.client.document_calls import (
    Content,
    DocumentCall,
    DocumentOptions,
    on_collections,
    on_documents,
    upload,
)
from triton_rag.client.results import Document, PutResult

_Metadata = Mapping[str, Any] | None
_PAGE_SIZE = 1000


class DocumentMethods:
    def put_document(
        self, doc_id: str, content: Content, metadata: _Metadata = None, **options: Unpack[DocumentOptions]
    ) -> PutResult:
        """Adds or replaces a document, and returns once it is searchable. A `str` is text, not a path."""
        return self.put_documents({doc_id: content}, metadata, **options)

    def put_documents(
        self, files: Mapping[str, Content], metadata: _Metadata = None, **options: Unpack[DocumentOptions]
    ) -> PutResult:
        """Puts each content under its id, all with the same metadata. If one fails, none is stored."""
        return PutResult.model_validate_json(self._request(upload(files, metadata, options)))

    def get_document(self, doc_id: str, **options: Unpack[DocumentOptions]) -> Document:
        """Returns a document with its extracted text."""
        reply = self._request(on_documents("GET", doc_id, options, format="text"))
        return Document.model_validate_json(reply)

    def download_document(self, doc_id: str, **options: Unpack[DocumentOptions]) -> bytes:
        """Returns the bytes that were uploaded."""
        return self._request(on_documents("GET", doc_id, options))

    def delete_document(self, doc_id: str, **options: Unpack[DocumentOptions]) -> None:
        self._request(on_documents("DELETE", doc_id, options))

    def list_documents(self, prefix: str = "", **options: Unpack[DocumentOptions]) -> Iterator[Document]:
        """Yields the documents whose ids start with `prefix`, in order and without their text."""
        return map(Document.model_validate, self._items(on_documents("GET", None, options, prefix=prefix)))

    def list_collections(self) -> list[str]:
        return [each["name"] for each in self._items(on_collections("GET", None, {}))]

    def delete_collection(self, name: str, user: str | None = None) -> None:
        self._request(on_collections("DELETE", name, {"user": user}))

    def _items(self, call: DocumentCall) -> Iterator[Any]:
        after = ""
        while after is not None:
            page = json.loads(self._request(_page_after(call, after)))
            yield from page["data"]
            after = page["next"]

    def _request(self, call: DocumentCall) -> bytes:
        raise NotImplementedError


class AsyncDocumentMethods:
    async def put_document(
        self, doc_id: str, content: Content, metadata: _Metadata = None, **options: Unpack[DocumentOptions]
    ) -> PutResult:
        return await self.put_documents({doc_id: content}, metadata, **options)

    async def put_documents(
        self, files: Mapping[str, Content], metadata: _Metadata = None, **options: Unpack[DocumentOptions]
    ) -> PutResult:
        return PutResult.model_validate_json(await self._request(upload(files, metadata, options)))

    async def get_document(self, doc_id: str, **options: Unpack[DocumentOptions]) -> Document:
        reply = await self._request(on_documents("GET", doc_id, options, format="text"))
        return Document.model_validate_json(reply)

    async def download_document(self, doc_id: str, **options: Unpack[DocumentOptions]) -> bytes:
        return await self._request(on_documents("GET", doc_id, options))

    async def delete_document(self, doc_id: str, **options: Unpack[DocumentOptions]) -> None:
        await self._request(on_documents("DELETE", doc_id, options))

    async def list_documents(
        self, prefix: str = "", **options: Unpack[DocumentOptions]
    ) -> AsyncIterator[Document]:
        async for each in self._items(on_documents("GET", None, options, prefix=prefix)):
            yield Document.model_validate(each)

    async def list_collections(self) -> list[str]:
        return [each["name"] async for each in self._items(on_collections("GET", None, {}))]

    async def delete_collection(self, name: str, user: str | None = None) -> None:
        await self._request(on_collections("DELETE", name, {"user": user}))

    async def _items(self, call: DocumentCall) -> AsyncIterator[Any]:
        after = ""
        while after is not None:
            page = json.loads(await self._request(_page_after(call, after)))
            for each in page["data"]:
                yield each
            after = page["next"]

    async def _request(self, call: DocumentCall) -> bytes:
        raise NotImplementedError


def _page_after(call: DocumentCall, after: str) -> DocumentCall:
    return replace(call, query=call.query | {"after": after, "limit": str(_PAGE_SIZE)})

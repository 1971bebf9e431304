"""Serves the document API under `/v1/collections`, and `/v1/me`, which tells callers their rights."""

import asyncio
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from aiohttp import web

from triton_rag.errors import InvalidRequest
from triton_rag.gateway.documents import Documents
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.route import Route
from triton_rag.gateway.routes import document_shapes as shapes
from triton_rag.gateway.routes.receiving import CHUNK_BYTES, FORM, Receiver

T = TypeVar("T")
Query = TypeVar("Query", bound=shapes.CallerQuery)

_BYTES = "application/octet-stream"


async def me(exchange: Exchange) -> web.Response:
    caller, limit = exchange.caller, exchange.resources.pipeline.gateway.max_upload_mb << 20
    return json_response(shapes.Me(caller.key, caller.user, caller.groups, caller.may_write, limit))


async def list_collections(exchange: Exchange) -> web.Response:
    query = narrowing_query(exchange, shapes.CollectionsQuery)
    names = [name for name in await asyncio.to_thread(exchange.caller.collections) if name > query.after]
    page = [shapes.Collection(name) for name in names[: query.limit]]
    return json_response(shapes.CollectionList(page, page[-1].name if len(names) > len(page) else None))


async def get_collection(exchange: Exchange) -> web.Response:
    narrowing_query(exchange, shapes.CallerQuery)
    sync, name = await _documents(exchange).sync(), exchange.request.match_info["collection"]
    last_sync = datetime.fromtimestamp(int(sync.time), UTC) if sync.time else None
    problems = [shapes.Problem(problem.id, problem.cause) for problem in sync.problems]
    return json_response(shapes.CollectionStatus(name, last_sync, problems))


async def delete_collection(exchange: Exchange) -> web.Response:
    narrowing_query(exchange, shapes.CallerQuery)
    await _documents(exchange).delete_collection()
    return json_response(shapes.CollectionDeleted(exchange.request.match_info["collection"], deleted=True))


async def list_documents(exchange: Exchange) -> web.Response:
    query = narrowing_query(exchange, shapes.DocumentsQuery)
    page = await _documents(exchange).page(query.after or None, query.limit, query.prefix, query.containing)
    documents = [shapes.Document(**vars(document)) for document in page.documents]
    return json_response(shapes.DocumentList(documents, page.next))


async def get_document(exchange: Exchange) -> web.StreamResponse:
    query, doc_id = narrowing_query(exchange, shapes.GetQuery), exchange.request.match_info["id"]
    if query.format == "text":
        document, text = await _documents(exchange).text(doc_id)
        return json_response(shapes.DocumentText(**vars(document), text=text))
    async with _documents(exchange).original(doc_id) as original:
        # A browser must never run an uploaded page, which could read the key of whoever opens it.
        headers = {
            "Content-Type": _BYTES,
            "Content-Length": str(original.size),
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(doc_id.rpartition('/')[2])}",
            "Content-Security-Policy": "sandbox; default-src 'none'",
        }
        response = web.StreamResponse(headers=headers)
        await response.prepare(exchange.request)
        while chunk := await asyncio.to_thread(original.stream.read, CHUNK_BYTES):
            await response.write(chunk)
    return response


async def put_documents(exchange: Exchange) -> web.Response:
    query, path = narrowing_query(exchange, shapes.PutQuery), exchange.request.match_info
    metadata = _json_parameter("metadata", query.metadata, dict[str, Any], '{"groups": ["hr"]}')
    # Whoever takes this parameter for the document's groups would store a document that is open to all.
    if query.groups is not None and "groups" not in metadata:
        raise InvalidRequest("groups only narrows the caller's own; name the document's groups in metadata")
    receiver = Receiver(exchange.request, exchange.resources.pipeline.gateway.max_upload_mb, metadata)
    results = await _documents(exchange).put(
        partial(receiver.body, path["id"]) if "id" in path else receiver.form
    )
    reply = shapes.DocumentsPut(
        path["collection"],
        documents=[doc_id for result in results for doc_id in result.documents],
        removed=[doc_id for result in results for doc_id in result.removed],
        warnings=[f"{problem.id}: {problem.cause}" for result in results for problem in result.warnings],
    )
    return json_response(reply)


async def delete_document(exchange: Exchange) -> web.Response:
    narrowing_query(exchange, shapes.CallerQuery)
    path = exchange.request.match_info
    removed = await _documents(exchange).delete(path["id"])
    return json_response(shapes.DocumentDeleted(path["collection"], True, path["id"], removed))


def _documents(exchange: Exchange) -> Documents:
    return Documents(exchange.service, exchange.request.match_info["collection"])


def narrowing_query(exchange: Exchange, shape: type[Query]) -> Query:
    """Reads the query parameters, and narrows the caller as they ask."""
    query = exchange.query(shape)
    groups = None if query.groups is None else _json_parameter("groups", query.groups, list[str], '["hr"]')
    exchange.narrow(groups, query.user)
    return query


def _json_parameter(name: str, text: str, shape: type[T], example: str) -> T:
    try:
        return msgspec.json.decode(text, type=shape)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"{name} must be JSON like {example}: {error}") from None


_COLLECTIONS = "/v1/collections"
_COLLECTION = _COLLECTIONS + "/{collection}"
_DOCUMENTS = f"{_COLLECTION}/documents"
_DOCUMENT = _DOCUMENTS + r"/{id:[\s\S]+}"
_get, _delete = partial(Route, "GET"), partial(Route, "DELETE", query=shapes.CallerQuery)
_STATUS = "Get a collection's last sync, and the files that could not be read"
_CONTENT = "Get an uploaded file, or any document's text"
ROUTES = [
    _get("/v1/me", me, "Say who the caller is, and what they may do", None, shapes.Me),
    _get(
        _COLLECTIONS,
        list_collections,
        "List the caller's collections",
        None,
        shapes.CollectionList,
        shapes.CollectionsQuery,
    ),
    _get(_COLLECTION, get_collection, _STATUS, None, shapes.CollectionStatus, shapes.CallerQuery),
    _delete(_COLLECTION, delete_collection, "Delete a collection", None, shapes.CollectionDeleted),
    _get(_DOCUMENTS, list_documents, "List documents", None, shapes.DocumentList, shapes.DocumentsQuery),
    Route("POST", _DOCUMENTS, put_documents, "Put many files", FORM, shapes.DocumentsPut, shapes.PutQuery),
    Route("PUT", _DOCUMENT, put_documents, "Put one file", _BYTES, shapes.DocumentsPut, shapes.PutQuery),
    _get(_DOCUMENT, get_document, _CONTENT, None, (shapes.DocumentText, _BYTES), shapes.GetQuery),
    _delete(_DOCUMENT, delete_document, "Delete a document", None, shapes.DocumentDeleted),
]

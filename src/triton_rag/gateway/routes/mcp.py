"""Serves `/mcp`, where agents find their tools, and tells their clients where to sign in."""

import asyncio
import importlib
from typing import Any

from aiohttp import web

from triton_rag.gateway.auth.discovery import METADATA_PATH, ResourceMetadata, resource_metadata
from triton_rag.gateway.errors import HttpError
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.route import Route
from triton_rag.gateway.routes.document_shapes import CallerQuery
from triton_rag.gateway.routes.documents import narrowing_query


async def mcp(exchange: Exchange) -> web.Response:
    narrowing_query(exchange, CallerQuery)
    # The SDK takes over a second to import, which neither start-up nor other requests should wait for.
    transport = await asyncio.to_thread(importlib.import_module, "triton_rag.gateway.mcp.transport")
    return await transport.answer(exchange)


async def metadata(exchange: Exchange) -> web.Response:
    if not (oidc := exchange.resources.pipeline.gateway.oidc):
        raise HttpError(404, "no_sign_in", "signing in needs gateway.oidc")
    return json_response(resource_metadata(exchange.request, oidc))


_JSON = dict[str, Any]
ROUTES = [
    Route("GET", METADATA_PATH, metadata, "Say where to sign in", response=ResourceMetadata, keyed=False),
    Route("GET", f"{METADATA_PATH}/mcp", metadata, keyed=False),
    Route("POST", "/mcp", mcp, "Use the tools for agents, in MCP", _JSON, _JSON, CallerQuery, (200, 202)),
    # Clients try these methods for a session, and expect a 405 from a server that has none.
    *(Route(method, "/mcp", mcp, query=CallerQuery) for method in ("GET", "DELETE")),
]

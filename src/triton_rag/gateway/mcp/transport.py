"""Connects aiohttp to the SDK's streamable HTTP transport.

There are no sessions: each request brings its key, so a revocation applies at once and any replica will do.
"""

import asyncio
import logging
from collections.abc import MutableMapping
from typing import Any

from aiohttp import web
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from triton_rag.gateway.exchange import Exchange, decode
from triton_rag.gateway.mcp.server import tool_server

# The SDK logs a malformed request with its content, which may hold a question.
logging.getLogger("mcp").setLevel(logging.CRITICAL)


async def answer(exchange: Exchange) -> web.Response:
    """Hands the request to the SDK, which speaks ASGI."""
    request, body, response = exchange.request, await exchange.request.read(), web.Response()
    if body:
        # The SDK's parser has no limit on the number of values.
        decode(body, object)

    # After the body, the SDK may wait here for a disconnect, at which aiohttp cancels this handler instead.
    incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": body})

    async def send(message: MutableMapping[str, Any]) -> None:
        if message["type"] == "http.response.start":
            response.set_status(message["status"])
            response.headers.update({name.decode(): value.decode() for name, value in message["headers"]})
        else:
            response.body = message["body"]

    headers = [(name.lower(), value) for name, value in request.raw_headers]
    scope = {"type": "http", "method": request.method, "path": request.path, "headers": headers}
    transport = StreamableHTTPSessionManager(
        tool_server(exchange),
        json_response=True,
        stateless=True,
        max_request_body_size=request.client_max_size,
    )
    async with transport.run():
        await transport.handle_request(scope, incoming.get, send)
    return response

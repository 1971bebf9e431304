"""Sends an answer as server-sent events."""

from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import msgspec
from aiohttp import web

from triton_rag.errors import RagError
from triton_rag.gateway.errors import HttpError, as_http_error
from triton_rag.gateway.exchange import Exchange
from triton_rag.text.controls import escape_controls

Event = dict[str, Any]

_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8", "X-Accel-Buffering": "no"}


async def send_events(
    exchange: Exchange,
    events: AsyncIterator[Event],
    failure: Callable[[HttpError], Mapping[str, Any]],
    end: bytes = b"",
) -> web.StreamResponse:
    """`failure` makes the last event of a stream that fails. `end` follows one that does not."""
    # The status is sent after Triton's first message, so that a rejected request gets an HTTP error.
    opening = await anext(events)
    response = web.StreamResponse(headers=_HEADERS)
    await response.prepare(exchange.request)
    await response.write(_encoded(opening))
    try:
        async for event in events:
            await response.write(_encoded(event))
    except RagError as error:
        exchange.error = as_http_error(error)
        end = _encoded(failure(exchange.error))
    await response.write_eof(end)
    return response


def _encoded(event: Mapping[str, Any]) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    # Some clients split a stream at Unicode's line breaks too.
    return f"{name}data: {escape_controls(msgspec.json.encode(event).decode())}\n\n".encode()

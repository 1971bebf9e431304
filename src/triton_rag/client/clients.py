"""`Client` and `AsyncClient`."""

import asyncio
import atexit
import contextlib
import json
import threading
import weakref
from collections.abc import AsyncGenerator, Generator, Mapping
from typing import Any, Self, Unpack

from triton_rag.client.address import Address, Kind, identify, parse_address
from triton_rag.client.call import Outputs, RouteCall, check_priority, one_row
from triton_rag.client.grpc_transport import AsyncGrpcTransport, GrpcTransport
from triton_rag.client.http_transport import GatewayTransport, TritonHttpTransport
from triton_rag.client.options import AskOptions, SearchOptions
from triton_rag.client.relay import AsyncTransport, Threaded, Transport, relay, relay_async
from triton_rag.client.results import Answer, Chunk, SearchResult
from triton_rag.errors import InvalidRequest, RagError

_DEFAULT_URL = "grpc://127.0.0.1:8001"


class Client:
    """`url` is Triton's gRPC or HTTP address, or the gateway's with its `key`. Threads may share it."""

    def __init__(self, url: str = _DEFAULT_URL, key: str | None = None) -> None:
        self._address, self._key = parse_address(url), _checked_key(key)
        self._transport: Transport | None = None
        self._connecting = threading.Lock()
        self._in_progress: dict[str, RouteCall] = {}
        _clients.add(self)

    def ask(self, query: str, **options: Unpack[AskOptions]) -> Answer:
        (reply,) = self._send(_call("rag_pipeline", query, options))
        return Answer(**reply)

    def stream(self, query: str, **options: Unpack[AskOptions]) -> Generator[Chunk, None, None]:
        """Closing or dropping the generator cancels the request."""
        with contextlib.closing(self._send(_call("rag_stream", query, options))) as replies:
            for reply in replies:
                yield Chunk(**reply)

    def search(self, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        (reply,) = self._send(_call("rag_search", query, options))
        return SearchResult(**reply)

    def close(self) -> None:
        """Cancels the requests in progress."""
        if transport := self._transport:
            self._transport = None
            with contextlib.suppress(RagError):
                for call in list(self._in_progress.values()):
                    transport.cancel(call)
            transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, call: RouteCall) -> Generator[dict[str, Any], None, None]:
        with self._connecting:
            if not self._transport:
                kind, address = _identify(self._address, self._key)
                self._transport = (
                    GrpcTransport(str(address)) if kind == "grpc" else _over_http(kind, address, self._key)
                )
        self._in_progress[call.id] = call
        try:
            with contextlib.closing(relay(self._transport, call)) as messages:
                yield from map(_fields, messages)
        finally:
            del self._in_progress[call.id]


_clients: weakref.WeakSet[Client] = weakref.WeakSet()


@atexit.register
def _close_clients() -> None:
    """A program that ends in the middle of a stream must not leave the engine writing it."""
    for client in list(_clients):
        client.close()


class AsyncClient:
    """`Client` for asyncio. Cancelling a task cancels its request."""

    def __init__(self, url: str = _DEFAULT_URL, key: str | None = None) -> None:
        self._address, self._key = parse_address(url), _checked_key(key)
        self._transport: AsyncTransport | None = None
        self._connecting = asyncio.Lock()
        self._in_progress: dict[str, RouteCall] = {}

    async def ask(self, query: str, **options: Unpack[AskOptions]) -> Answer:
        (reply,) = [each async for each in self._send(_call("rag_pipeline", query, options))]
        return Answer(**reply)

    async def stream(self, query: str, **options: Unpack[AskOptions]) -> AsyncGenerator[Chunk, None]:
        async with contextlib.aclosing(self._send(_call("rag_stream", query, options))) as replies:
            async for reply in replies:
                yield Chunk(**reply)

    async def search(self, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        (reply,) = [each async for each in self._send(_call("rag_search", query, options))]
        return SearchResult(**reply)

    async def close(self) -> None:
        if transport := self._transport:
            self._transport = None
            await asyncio.gather(*map(transport.cancel, self._in_progress.values()), return_exceptions=True)
            await transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send(self, call: RouteCall) -> AsyncGenerator[dict[str, Any], None]:
        async with self._connecting:
            if not self._transport:
                kind, address = await asyncio.to_thread(_identify, self._address, self._key)
                self._transport = (
                    AsyncGrpcTransport(str(address))
                    if kind == "grpc"
                    else Threaded(_over_http(kind, address, self._key))
                )
        self._in_progress[call.id] = call
        try:
            async with contextlib.aclosing(relay_async(self._transport, call)) as messages:
                async for outputs in messages:
                    yield _fields(outputs)
        finally:
            del self._in_progress[call.id]


def _checked_key(key: str | None) -> str | None:
    # A key that was read from a file ends in a line break.
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InvalidRequest("the key has characters that no key has; copy it again")
    return key or None


def _identify(address: Address, key: str | None) -> tuple[Kind, Address]:
    kind, address = identify(address)
    if key and kind != "gateway":
        raise InvalidRequest(f"{address} is Triton's own port, which takes no key; use the gateway's address")
    return kind, address


def _over_http(kind: Kind, address: Address, key: str | None) -> Transport:
    return GatewayTransport(address, key) if kind == "gateway" else TritonHttpTransport(address)


def _call(route: str, query: str, options: Mapping[str, Any]) -> RouteCall:
    known = (SearchOptions if route == "rag_search" else AskOptions).__optional_keys__
    if unknown := sorted(options.keys() - known):
        raise TypeError(f"unknown option {unknown[0]!r}; choose from {', '.join(sorted(known))}")
    values = dict(options)
    check_priority(priority := values.pop("priority", None))
    return RouteCall(route, one_row(query=query or "", **values), priority)


def _fields(outputs: Outputs) -> dict[str, Any]:
    return {name: rows[0] if name == "response" else json.loads(rows[0]) for name, rows in outputs.items()}

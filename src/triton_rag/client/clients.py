"""The two public clients: `Client`, which blocks, and `AsyncClient`."""

import asyncio
import atexit
import contextlib
import threading
import weakref
from collections.abc import AsyncGenerator, Generator, Mapping
from typing import TYPE_CHECKING, Any, Self, Unpack

from triton_rag.client.address import Address, identify, parse_address
from triton_rag.client.document_calls import DocumentCall
from triton_rag.client.documents import AsyncDocumentMethods, DocumentMethods
from triton_rag.client.relay import AsyncTransport, Blocking, Transport, relay, relay_async, run_blocking
from triton_rag.client.results import Answer, Chunk, SearchResult
from triton_rag.errors import InvalidRequest, RagError
from triton_rag.protocol.call import RouteCall, check_priority, first_row, one_row
from triton_rag.protocol.options import AskOptions, SearchOptions

if TYPE_CHECKING:
    from triton_rag.client.http_transport import GatewayTransport

_DEFAULT_URL = "grpc://127.0.0.1:8001"


class Client(DocumentMethods):
    """Calls Triton's gRPC or HTTP port, or the gateway with a `key` or token. Threads may share it."""

    def __init__(self, url: str = _DEFAULT_URL, key: str | None = None) -> None:
        self._address, self._key = parse_address(url), _checked_key(key)
        self._transport: Transport | None = None
        self._http: AsyncTransport | None = None
        self._connecting = threading.Lock()
        self._in_progress: dict[str, RouteCall] = {}
        _clients.add(self)

    def ask(self, query: str, *, user: str | None = None, **options: Unpack[AskOptions]) -> Answer:
        (reply,) = self._send(_call("rag_pipeline", query, user, options))
        return Answer(**reply)

    def stream(
        self, query: str, *, user: str | None = None, **options: Unpack[AskOptions]
    ) -> Generator[Chunk, None, None]:
        """Yields the answer in pieces. Closing or dropping the generator cancels the request."""
        with contextlib.closing(self._send(_call("rag_stream", query, user, options))) as replies:
            for reply in replies:
                yield Chunk(**reply)

    def search(
        self, query: str, *, user: str | None = None, **options: Unpack[SearchOptions]
    ) -> SearchResult:
        (reply,) = self._send(_call("rag_search", query, user, options))
        return SearchResult(**reply)

    def close(self) -> None:
        """Cancels the requests in progress, and closes the connections."""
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

    def _connect(self) -> Transport:
        with self._connecting:
            if not self._transport:
                self._http = _http_transport(self._address, self._key)
                self._transport = Blocking(self._http) if self._http else _grpc_transport(self._address)
            return self._transport

    def _request(self, call: DocumentCall) -> bytes:
        self._connect()
        return run_blocking(_as_gateway(self._http, "documents").request(call))

    def _send(self, call: RouteCall) -> Generator[dict[str, Any], None, None]:
        transport = self._connect()
        if "user" in call.inputs:
            _as_gateway(self._http, "user")
        self._in_progress[call.id] = call
        try:
            with contextlib.closing(relay(transport, call)) as messages:
                yield from map(first_row, messages)
        finally:
            del self._in_progress[call.id]


_clients: weakref.WeakSet[Client] = weakref.WeakSet()


@atexit.register
def _close_clients() -> None:
    """Cancels open streams when the program ends, so that the engine does not keep writing them."""
    for client in list(_clients):
        client.close()


class AsyncClient(AsyncDocumentMethods):
    """`Client` for asyncio. Cancelling a task cancels its request."""

    def __init__(self, url: str = _DEFAULT_URL, key: str | None = None) -> None:
        self._address, self._key = parse_address(url), _checked_key(key)
        self._transport: AsyncTransport | None = None
        self._connecting = asyncio.Lock()
        self._in_progress: dict[str, RouteCall] = {}

    async def ask(self, query: str, *, user: str | None = None, **options: Unpack[AskOptions]) -> Answer:
        (reply,) = [each async for each in self._send(_call("rag_pipeline", query, user, options))]
        return Answer(**reply)

    async def stream(
        self, query: str, *, user: str | None = None, **options: Unpack[AskOptions]
    ) -> AsyncGenerator[Chunk, None]:
        async with contextlib.aclosing(self._send(_call("rag_stream", query, user, options))) as replies:
            async for reply in replies:
                yield Chunk(**reply)

    async def search(
        self, query: str, *, user: str | None = None, **options: Unpack[SearchOptions]
    ) -> SearchResult:
        (reply,) = [each async for each in self._send(_call("rag_search", query, user, options))]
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

    async def _connect(self) -> AsyncTransport:
        async with self._connecting:
            if not self._transport:
                http = await asyncio.to_thread(_http_transport, self._address, self._key)
                self._transport = http or _async_grpc_transport(self._address)
            return self._transport

    async def _request(self, call: DocumentCall) -> bytes:
        return await _as_gateway(await self._connect(), "documents").request(call)

    async def _send(self, call: RouteCall) -> AsyncGenerator[dict[str, Any], None]:
        transport = await self._connect()
        if "user" in call.inputs:
            _as_gateway(transport, "user")
        self._in_progress[call.id] = call
        try:
            async with contextlib.aclosing(relay_async(transport, call)) as messages:
                async for outputs in messages:
                    yield first_row(outputs)
        finally:
            del self._in_progress[call.id]


def _checked_key(key: str | None) -> str | None:
    # A key that was read from a file ends in a line break.
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InvalidRequest("the key has characters that no key has; copy it again")
    return key or None


def _http_transport(address: Address, key: str | None) -> AsyncTransport | None:
    """Asks the address what it is, and returns a transport for it, or None if it is a gRPC port."""
    kind, address = identify(address)
    if key and kind != "gateway":
        raise InvalidRequest(f"{address} is Triton's own port, which takes no key; use the gateway's address")
    if kind == "grpc":
        return None
    # Each transport is imported late, so that a program waits only for the library that it uses.
    from triton_rag.client.http_transport import GatewayTransport, TritonHttpTransport

    return (GatewayTransport if kind == "gateway" else TritonHttpTransport)(address, key)


def _grpc_transport(address: Address) -> Transport:
    from triton_rag.client.grpc_transport import GrpcTransport

    return GrpcTransport(str(address))


def _async_grpc_transport(address: Address) -> AsyncTransport:
    from triton_rag.client.grpc_transport import AsyncGrpcTransport

    return AsyncGrpcTransport(str(address))


def _as_gateway(transport: AsyncTransport | None, feature: str) -> "GatewayTransport":
    from triton_rag.client.http_transport import GatewayTransport

    if not isinstance(transport, GatewayTransport):
        raise InvalidRequest(
            f"Triton's own ports take no {feature}; use the gateway's, such as localhost:8080"
        )
    return transport


def _call(route: str, query: str, user: str | None, options: Mapping[str, Any]) -> RouteCall:
    known = (SearchOptions if route == "rag_search" else AskOptions).__optional_keys__
    if unknown := sorted(options.keys() - known):
        raise TypeError(f"unknown option {unknown[0]!r}; choose from {', '.join(sorted(known))}")
    values = dict(options)
    check_priority(priority := values.pop("priority", None))
    return RouteCall(route, one_row(query=query or "", user=user, **values), priority)

"""Hands a call's messages to its caller, and cancels the call if the caller stops listening.

A reader of its own follows each call to its end. That is how we know when to stop trying to cancel,
since `rag_cancel` finds nothing until the request has passed `intake`.
"""

import asyncio
import contextlib
import math
import queue
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from typing import Protocol

from triton_rag.client.call import Outputs, RouteCall
from triton_rag.errors import RagError, Unavailable

CANCEL_SECONDS = 10
_RETRY_SECONDS = 0.05
# The server ends a call at its `timeout_ms`, with the text so far. We give up this much later.
_GRACE_SECONDS = 5
_CUT_SHORT = "the connection ended before the answer did"
_TIMED_OUT = "the server did not answer within timeout_ms"

# The event loop holds its tasks only weakly.
_readers: set[asyncio.Task[None]] = set()


class Transport(Protocol):
    def receive(self, call: RouteCall) -> Iterator[Outputs]: ...

    def cancel(self, call: RouteCall) -> bool:
        """False if the call was not found in progress."""

    def close(self) -> None: ...


class AsyncTransport(Protocol):
    def receive(self, call: RouteCall) -> AsyncIterator[Outputs]: ...

    async def cancel(self, call: RouteCall) -> bool: ...

    async def close(self) -> None: ...


def relay(transport: Transport, call: RouteCall) -> Generator[Outputs, None, None]:
    inbox: queue.SimpleQueue[Outputs | Exception] = queue.SimpleQueue()
    reader, deadline, finished = _start_reader(transport, call, inbox.put), _deadline(call), False
    try:
        while not finished:
            try:
                item = inbox.get(timeout=deadline and max(0, deadline - time.monotonic()))
            except queue.Empty:
                raise Unavailable(_TIMED_OUT) from None
            if isinstance(item, Exception):
                raise item
            finished = "details" in item
            yield item
    finally:
        with contextlib.suppress(RagError):
            for _ in _attempts(deadline):
                if finished or not reader.is_alive() or transport.cancel(call):
                    break
                reader.join(_RETRY_SECONDS)


async def relay_async(transport: AsyncTransport, call: RouteCall) -> AsyncGenerator[Outputs, None]:
    inbox: asyncio.Queue[Outputs | Exception] = asyncio.Queue()
    reader = asyncio.create_task(_read_async(transport, call, inbox.put_nowait))
    _readers.add(reader)
    reader.add_done_callback(_readers.discard)
    deadline, finished = _deadline(call), False
    try:
        while not finished:
            try:
                async with asyncio.timeout(deadline and deadline - time.monotonic()):
                    item = await inbox.get()
            except TimeoutError:
                raise Unavailable(_TIMED_OUT) from None
            if isinstance(item, Exception):
                raise item
            finished = "details" in item
            yield item
    finally:
        with contextlib.suppress(RagError):
            for _ in _attempts(deadline):
                # A reader that was cancelled with its event loop has not seen the call end.
                ended = finished or (reader.done() and not reader.cancelled())
                if ended or await transport.cancel(call) or reader.done():
                    break
                await asyncio.wait([reader], timeout=_RETRY_SECONDS)


class Threaded:
    """Lets an event loop use a blocking transport, at one thread for each call in progress."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def receive(self, call: RouteCall) -> AsyncIterator[Outputs]:
        inbox: asyncio.Queue[Outputs | Exception] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def deliver(item: Outputs | Exception) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(inbox.put_nowait, item)

        _start_reader(self._transport, call, deliver)
        while not isinstance(item := await inbox.get(), Exception):
            yield item
        raise item

    async def cancel(self, call: RouteCall) -> bool:
        return await asyncio.to_thread(self._transport.cancel, call)

    async def close(self) -> None:
        self._transport.close()


def _start_reader(
    transport: Transport, call: RouteCall, deliver: Callable[[Outputs | Exception], None]
) -> threading.Thread:
    """The last thing delivered is always an exception. A caller who has its details never reads it."""

    def read() -> None:
        try:
            for outputs in transport.receive(call):
                deliver(outputs)
            deliver(Unavailable(_CUT_SHORT))
        except Exception as error:
            deliver(error)

    reader = threading.Thread(target=read, name="triton-rag call", daemon=True)
    reader.start()
    return reader


async def _read_async(
    transport: AsyncTransport, call: RouteCall, deliver: Callable[[Outputs | Exception], None]
) -> None:
    ending: Exception = Unavailable(_CUT_SHORT)
    try:
        async for outputs in transport.receive(call):
            deliver(outputs)
    except Exception as error:
        ending = error
    finally:
        deliver(ending)


def _attempts(deadline: float | None) -> Iterator[None]:
    """At least one. Past its deadline, the server drops a request by itself."""
    until = min(time.monotonic() + CANCEL_SECONDS, deadline or math.inf)
    yield
    while time.monotonic() < until:
        yield


def _deadline(call: RouteCall) -> float | None:
    return call.timeout_ms and time.monotonic() + call.timeout_ms / 1000 + _GRACE_SECONDS

"""Hands a call's messages to its caller, and cancels the call if the caller stops listening.

Each call has a reader, a thread or a task, that follows it to its end. `rag_cancel` finds nothing until the
request has passed `intake`, so we repeat it until it succeeds or the reader has seen the call end.
"""

import asyncio
import contextlib
import math
import os
import queue
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator, Iterator
from typing import Any, Protocol

from triton_rag.client.places import leave_place, wait_for_place
from triton_rag.errors import Overloaded, RagError, Unavailable
from triton_rag.protocol.call import Outputs, RouteCall
from triton_rag.tasks import Tasks

CANCEL_SECONDS = 10
_RETRY_SECONDS = 0.05
# The server ends a call at its `timeout_ms`, with the text so far. We give up this much later.
_GRACE_SECONDS = 1.5
_CUT_SHORT = "the connection ended before the answer did"
_TIMED_OUT = "the server did not answer within timeout_ms"
_Deliver = Callable[[Outputs | Exception], None]

_start = Tasks().start
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_LOOP_THREAD = "triton-rag http"


class Transport(Protocol):
    def receive(self, call: RouteCall) -> Iterator[Outputs]: ...

    def cancel(self, call: RouteCall) -> bool:
        """Returns False if the call was not found in progress."""

    def close(self) -> None: ...


class AsyncTransport(Protocol):
    def receive(self, call: RouteCall) -> AsyncIterator[Outputs]: ...

    async def cancel(self, call: RouteCall) -> bool: ...

    async def close(self) -> None: ...


def relay(transport: Transport, call: RouteCall) -> Generator[Outputs, None, None]:
    inbox: queue.SimpleQueue[Outputs | Exception] = queue.SimpleQueue()
    reader = threading.Thread(target=_read, args=(transport, call, inbox.put), daemon=True)
    reader.start()
    deadline, finished = _deadline(call), False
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
        until = time.monotonic() + _cancel_seconds(deadline)
        with contextlib.suppress(RagError):
            while not finished and reader.is_alive() and time.monotonic() < until:
                if transport.cancel(call):
                    break
                reader.join(_RETRY_SECONDS)


async def relay_async(transport: AsyncTransport, call: RouteCall) -> AsyncGenerator[Outputs, None]:
    inbox: asyncio.Queue[Outputs | Exception] = asyncio.Queue()
    reader, sent = _start(_read_async(transport, call, inbox.put_nowait)), time.monotonic()
    deadline, finished = _deadline(call), False
    try:
        while not finished:
            try:
                async with asyncio.timeout(deadline and deadline - time.monotonic()):
                    item = await inbox.get()
            except TimeoutError:
                raise Unavailable(_TIMED_OUT) from None
            if isinstance(item, Overloaded) and await wait_for_place(transport, call, sent):
                inbox = asyncio.Queue()
                reader = _start(_read_async(transport, call, inbox.put_nowait))
                continue
            if isinstance(item, Exception):
                raise item
            finished = "details" in item
            yield item
    finally:
        # A reader that was cancelled with its event loop has not seen the call end.
        if not (finished or (reader.done() and not reader.cancelled())):
            leave_place(transport, call, reader)
            # A caller that is leaving may be cancelled too, as when a write fails just before a hang-up.
            await asyncio.shield(_start(_cancel_async(transport, call, reader, _cancel_seconds(deadline))))


async def _cancel_async(
    transport: AsyncTransport, call: RouteCall, reader: asyncio.Task[None], seconds: float
) -> None:
    with contextlib.suppress(RagError, TimeoutError):
        async with asyncio.timeout(seconds):
            while not (await transport.cancel(call) or reader.done()):
                await asyncio.wait([reader], timeout=_RETRY_SECONDS)


class Blocking:
    """Runs an async transport for `Client`. A read that blocks a thread could not be cancelled."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport, self._closed = transport, False

    def receive(self, call: RouteCall) -> Iterator[Outputs]:
        inbox: queue.SimpleQueue[Outputs | Exception] = queue.SimpleQueue()
        asyncio.run_coroutine_threadsafe(_read_async(self._transport, call, inbox.put), _loop())
        while not isinstance(item := inbox.get(), Exception):
            yield item
        raise item

    def cancel(self, call: RouteCall) -> bool:
        # Closing ends every call. After it, Python may be exiting and the loop's thread may be gone.
        return self._closed or run_blocking(self._transport.cancel(call))

    def close(self) -> None:
        self._closed = True
        run_blocking(self._transport.close())


def run_blocking(work: Coroutine[Any, Any, Any]) -> Any:
    """Runs a coroutine on the clients' shared event loop, and waits for its result."""
    future = asyncio.run_coroutine_threadsafe(work, _loop())
    # The garbage collector may close a stream on the loop's own thread, which must not wait for itself.
    return threading.current_thread().name == _LOOP_THREAD or future.result()


def _loop() -> asyncio.AbstractEventLoop:
    """Returns the event loop that all of a process's clients share. A forked child needs its own."""
    process = os.getpid()
    if process not in _loops and _loops.setdefault(process, loop := asyncio.new_event_loop()) is loop:
        threading.Thread(target=loop.run_forever, name=_LOOP_THREAD, daemon=True).start()
    return _loops[process]


def _read(transport: Transport, call: RouteCall, deliver: _Deliver) -> None:
    """Delivers each message and then an exception, which a caller who has had `details` never reads."""
    try:
        for outputs in transport.receive(call):
            deliver(outputs)
        deliver(Unavailable(_CUT_SHORT))
    except Exception as error:
        deliver(error)


async def _read_async(transport: AsyncTransport, call: RouteCall, deliver: _Deliver) -> None:
    ending: Exception = Unavailable(_CUT_SHORT)
    try:
        async for outputs in transport.receive(call):
            deliver(outputs)
    except Exception as error:
        ending = error
    finally:
        deliver(ending)


def _cancel_seconds(deadline: float | None) -> float:
    """Returns how long to keep trying to cancel a call. Past its deadline, it ends by itself."""
    return min(CANCEL_SECONDS, (deadline or math.inf) - time.monotonic())


def _deadline(call: RouteCall) -> float | None:
    return call.timeout_ms and time.monotonic() + call.timeout_ms / 1000 + _GRACE_SECONDS

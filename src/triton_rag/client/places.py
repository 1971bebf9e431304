"""Gives a hung-up caller's place in the queue to the next caller.

Triton drops a cancelled request only when it reaches the head of the queue, and until then it counts
against the queue's size. So a call that finds the queue full waits for such a request to end, and then
takes its place. That is no later than its turn would have come.
"""

import asyncio
import time
import weakref
from collections import defaultdict

from triton_rag.protocol.call import RouteCall

# For each transport and priority: the readers of the calls that were given up, oldest first.
_Readers = dict[asyncio.Task[None], None]
_abandoned: weakref.WeakKeyDictionary[object, defaultdict[int, _Readers]] = weakref.WeakKeyDictionary()


def leave_place(transport: object, call: RouteCall, reader: asyncio.Task[None]) -> None:
    """Offers the place of a call that was given up, for as long as its reader has not seen it end."""
    readers = _readers(transport, call)
    readers[reader] = None
    reader.add_done_callback(lambda _: readers.pop(reader, None))


async def wait_for_place(transport: object, call: RouteCall, sent: float) -> bool:
    """Waits until an abandoned call has left the queue. Returns False if there is none, or time runs out."""
    timeout_us = call.parameters().get("timeout")
    seconds = sent + timeout_us / 1e6 - time.monotonic() if timeout_us else None
    if not (readers := _readers(transport, call)):
        return False
    del readers[reader := next(iter(readers))]
    try:
        await asyncio.wait([reader], timeout=seconds)
    finally:
        if not reader.done():
            leave_place(transport, call, reader)
    return reader.done() and (seconds is None or seconds > 0)


def _readers(transport: object, call: RouteCall) -> _Readers:
    return _abandoned.setdefault(transport, defaultdict(dict))[call.priority or 2]

"""Works around a lost wake-up in Triton's batcher.

With priority levels, the batcher hands out a request only when an instance is idle, and is not told
when one becomes idle: it looks again on the next arrival, or after 500 ms (`WaitForPayloadSlotAvailable`
in Triton's core). So an instance that falls idle beside a backlog makes an arrival of its own. That
request has a timeout of 1 µs, so the batcher wakes, discards it, and hands out the real one.
"""

import contextlib
import http.client
import json
import threading
import time
from collections.abc import Callable, Iterator

from triton_rag.protocol.errors import QUEUE_TIMEOUT
from triton_rag.serving.calls import StepContext

_WAKE_UP = json.dumps(
    {
        "parameters": {"priority": 1, "timeout": 1},
        "inputs": [{"name": "request", "shape": [1, 1], "datatype": "BYTES", "data": [""]}],
    }
).encode()
# We try a few times, because we cannot see when Triton starts to count the instance as idle.
_DELAYS_SECONDS = (0.002, 0.01, 0.05)


class QueueWaker:
    def __init__(self, context: StepContext, model: str, may_have_backlog: Callable[[], bool]) -> None:
        self._model, self._may_have_backlog = model, may_have_backlog
        self._ledger, self._server = context.ledger, context.pipeline.server
        self._idle, self._working = threading.Event(), threading.Event()
        self._closed = False
        threading.Thread(target=self._run, name="queue-waker", daemon=True).start()

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        self._working.set()
        try:
            yield
        finally:
            self._working.clear()
            self._idle.set()

    def close(self) -> None:
        self._closed = True
        self._idle.set()

    def _run(self) -> None:
        while self._idle.wait() and not self._closed:
            self._idle.clear()
            for delay in _DELAYS_SECONDS:
                time.sleep(delay)
                if self._working.is_set() or self._idle.is_set() or not self._may_have_backlog():
                    break
                self._wake_batcher()

    def _wake_batcher(self) -> None:
        # Triton counts these timeouts with the real ones, so `QueueRefusals` has to subtract them.
        self._ledger.add_to_total(f"{self._model}_wake_ups_sent", 1)
        if self._send_wake_up():
            self._ledger.add_to_total(f"{self._model}_wake_ups_expired", 1)
        else:
            self._ledger.add_to_total(f"{self._model}_wake_ups_sent", -1)

    def _send_wake_up(self) -> bool:
        """Sends one wake-up, and returns whether it timed out in the queue, as it should.

        If it did not, the batcher's own timer still wakes it.
        """
        connection = http.client.HTTPConnection(self._server.local_host, self._server.http_port, timeout=0.05)
        with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(connection):
            connection.request("POST", f"/v2/models/{self._model}/infer", _WAKE_UP)
            try:
                return QUEUE_TIMEOUT.encode() in connection.getresponse().read()
            except TimeoutError:
                # The wake-up is still queued, and its timeout has long passed.
                return True
        return False

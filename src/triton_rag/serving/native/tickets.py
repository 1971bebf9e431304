"""Holds a request's ticket while the native backend has it. The postprocessor gives it back.

When the backend fails a request, no later step runs, and Triton's statistics say only that one failed.
So we then give back every ticket that the backend holds. For a moment `admit` lets in too many
requests, which wait in the backend's own queue. A failure that is not counted expires at its deadline.
"""

import contextlib
import http.client
import json
import threading
import time
from collections import deque

from triton_rag.serving.calls import StepContext
from triton_rag.serving.request import Request

_POLL_SECONDS = 0.25


class NativeTickets:
    def __init__(self, context: StepContext) -> None:
        self._ledger, self._server = context.ledger, context.pipeline.server
        # Deadlines and keys, including those of requests that have been answered since.
        self._claimed: deque[tuple[float, int]] = deque()
        self._closed = threading.Event()
        threading.Thread(target=self._watch_failures, name="native-tickets", daemon=True).start()

    def claim(self, request: Request) -> None:
        self._ledger.claim(request.key, request.deadline)
        self._claimed.append((request.deadline, request.key))

    def close(self) -> None:
        self._closed.set()

    def _watch_failures(self) -> None:
        seen = 0
        while not self._closed.wait(_POLL_SECONDS):
            while self._claimed and self._claimed[0][0] < time.monotonic():
                self._claimed.popleft()
            # The server may be too busy to answer, and we ask again.
            with contextlib.suppress(OSError, http.client.HTTPException, KeyError):
                if self._claimed and (failures := self._failures()) > seen:
                    seen = failures
                    for _ in range(len(self._claimed)):
                        self._ledger.leave(self._claimed.popleft()[1])

    def _failures(self) -> int:
        connection = http.client.HTTPConnection(self._server.local_host, self._server.http_port, timeout=2)
        with contextlib.closing(connection):
            connection.request("GET", "/v2/models/llm/stats")
            (model,) = json.load(connection.getresponse())["model_stats"]
        return int(model["inference_stats"]["fail"]["count"])

"""Takes back the places of requests that Triton dropped between two steps.

It does that when a gRPC or streaming caller hangs up, tells no step, and only counts it. So when the count
grows, we expire every request between admission and the engine. For a moment too many are let in.
"""

import contextlib
import time

from triton_rag.serving.calls import StepContext
from triton_rag.serving.quirks.triton_counts import read_triton_counts

_LOOK_SECONDS = 0.25


class LostTickets:
    def __init__(self, context: StepContext) -> None:
        self._ledger, self._server = context.ledger, context.pipeline.server
        self._dropped, self._looked = 0, 0.0

    def reclaim(self, waiting_since: float) -> None:
        """Asks Triton what it has dropped, unless the wait is still short or we have just asked."""
        if time.monotonic() - max(self._looked, waiting_since) < _LOOK_SECONDS:
            return
        self._looked = time.monotonic()
        if self._ledger.unclaimed():
            with contextlib.suppress(OSError):
                dropped = sum(counts["CANCELED"] for counts in read_triton_counts(self._server).values())
                if dropped > self._dropped:
                    self._dropped = dropped
                    self._ledger.expire_unclaimed()

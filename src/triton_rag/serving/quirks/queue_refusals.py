"""Counts the requests that Triton turns away from the queue for `admit`, which no step ever sees.

Triton's own counts cannot be used as they are: it has none for a full queue, its timeouts include the
queue waker's, and version 2.51 counts each failure of an ensemble twice. But the ledger knows how many
requests left `intake` and never arrived. Those that are neither queued nor timed out met a full queue.
"""

import contextlib
from collections.abc import Iterator

from triton_rag.serving.calls import StepContext
from triton_rag.serving.quirks.triton_counts import read_triton_counts
from triton_rag.serving.telemetry.metrics import FAILURES, Reading


class QueueRefusals:
    """Estimates the refusals by cause.

    The totals are never too high, and are exact once the queue has been empty for 3 samples.
    """

    def __init__(self, context: StepContext) -> None:
        self._ledger, self._server = context.ledger, context.pipeline.server
        self._totals = {"queue_full": 0, "queue_timeout": 0, "abandoned": 0}
        self._last_full = 0
        # The last key at the previous sample. Later requests may still be on their way from `intake`.
        self._settled_key = 0

    def read(self) -> Iterator[Reading]:
        if self._ledger.never_arrived(self._settled_key) > sum(self._totals.values()):
            # The port is closed while Triton starts and stops. The next sample catches up.
            with contextlib.suppress(ConnectionError):
                self._update()
        self._settled_key = self._ledger.last_key()
        for cause, total in self._totals.items():
            yield FAILURES, {"step": "admit", "cause": cause}, total

    def _update(self) -> None:
        # Requests move between these reads. In this order, that can only make a total too low.
        wake_ups_at_least = self._ledger.total("admit_wake_ups_expired")
        triton = read_triton_counts(self._server)["admit"]
        wake_ups_at_most = self._ledger.total("admit_wake_ups_sent")
        missing = self._ledger.never_arrived(self._settled_key)
        full = missing - triton["pending"] - triton["CANCELED"] - (triton["REJECTED"] - wake_ups_at_least)
        estimates = {
            # For an instant a request is out of the queue and not yet in `admit`, so we take the lower of two
            # samples.
            "queue_full": min(full, self._last_full),
            "queue_timeout": triton["REJECTED"] - wake_ups_at_most,
            "abandoned": triton["CANCELED"],
        }
        self._last_full = full
        self._totals = {cause: max(total, estimates[cause]) for cause, total in self._totals.items()}

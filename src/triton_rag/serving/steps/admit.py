"""Admits the requests of every route that generates.

It blocks until there is a ticket, so the backlog stays in Triton's priority queue, where it is
ordered, bounded and timed out before any retrieval has been spent on it.
"""

import time
from collections.abc import Iterator

from triton_rag.serving.calls import ExpiredInQueue, Step, StepCall, StepContext, Tensors, stack
from triton_rag.serving.quirks.lost_tickets import LostTickets
from triton_rag.serving.quirks.queue_refusals import QueueRefusals
from triton_rag.serving.quirks.queue_waker import QueueWaker
from triton_rag.serving.steps.batching import check_still_wanted, read_items
from triton_rag.serving.telemetry.metrics import Reading
from triton_rag.serving.telemetry.readings import read_admission

_POLL_SECONDS = 0.003


class Admit(Step):
    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self._waker = QueueWaker(context, "admit", context.ledger.may_have_backlog)
        self._lost = LostTickets(context)
        # The instances share one ledger, so only the first reports on it.
        if context.metrics.worker.endswith("_0"):
            self._refusals = QueueRefusals(context)
            context.metrics.sample(self._read)

    def _read(self) -> Iterator[Reading]:
        # Even if nobody waits for it, a lost ticket would hold up a drain.
        self._lost.reclaim(waiting_since=0)
        return read_admission(self.context, self._refusals)

    def answer(self, call: StepCall) -> Tensors:
        with self._waker.busy():
            items, ledger = read_items(call), self.context.ledger
            first, began = items[0].request, time.monotonic()
            try:
                ledger.join_line(
                    first.key, first.id, min(item.request.deadline for item in items), len(items)
                )
                while True:
                    check_still_wanted(
                        items, ledger.cancelled([first.key]), "it was admitted", ExpiredInQueue
                    )
                    if ledger.take_tickets(first.key):
                        break
                    self._lost.reclaim(began)
                    time.sleep(_POLL_SECONDS)
            except Exception:
                ledger.leave(first.key)
                raise
            for item in items:
                item.request.record("admit", item.request.received + item.request.timings_ms["intake"] / 1000)
            return stack([{"request": item.request} for item in items])

    def close(self) -> None:
        self._waker.close()

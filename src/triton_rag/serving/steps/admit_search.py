"""Admits searches and embeddings a few at a time.

The retrieval steps serve in order of arrival. This step keeps their queues short, so the backlog waits in
its own queue, which Triton orders by priority.
"""

import time
from collections.abc import Sequence

from triton_rag.serving.calls import Row, StepCall, StepContext, Tensors
from triton_rag.serving.quirks.lost_tickets import LostTickets
from triton_rag.serving.quirks.queue_waker import QueueWaker
from triton_rag.serving.steps.batching import BatchingStep, Item

_POLL_SECONDS = 0.001


class AdmitSearch(BatchingStep):
    name = "admit_search"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self._waker = QueueWaker(context, self.name, context.ledger.may_have_search_backlog)
        self._lost = LostTickets(context)

    def run(self, calls: Sequence[StepCall]) -> list[Tensors | Exception]:
        with self._waker.busy():
            return super().run(calls)

    def process(self, items: list[Item]) -> list[Row]:
        began = time.monotonic()
        while not self.context.ledger.start_searches({item.request.key for item in items}):
            self._lost.reclaim(began)
            time.sleep(_POLL_SECONDS)
        return [{} for _ in items]

    def close(self) -> None:
        self._waker.close()

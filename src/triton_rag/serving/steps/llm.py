"""Generates whole answers, and reports on the LLM."""

import logging
from collections.abc import Iterator
from functools import partial

import numpy as np

from triton_rag.errors import Unavailable
from triton_rag.rag.generation.hosted.check import HostedProbe, check_llm
from triton_rag.serving.admission.row_turns import in_turns
from triton_rag.serving.calls import Reply, Row, StepContext, Tensors, stack
from triton_rag.serving.engine_owner import engines_for_step
from triton_rag.serving.steps.batching import Item
from triton_rag.serving.steps.generating import GeneratingStep
from triton_rag.serving.telemetry import metrics
from triton_rag.serving.telemetry.metrics import Reading
from triton_rag.serving.telemetry.readings import read_engines

log = logging.getLogger(__name__)

# Only the native backend answers in these tensors. Ours puts the text in `request`.
_NO_TOKENS = {"output_ids": np.zeros((1, 1), np.int32), "sequence_length": np.zeros(1, np.int32)}


class Llm(GeneratingStep):
    hands_on_ticket = True

    def __init__(self, context: StepContext) -> None:
        settings = context.pipeline.llm
        self._engine_owner = engines_for_step(settings, context.runtime.folder)
        if settings.is_hosted:
            _watch_hosted_llm(context)
        else:
            context.metrics.sample(lambda: read_engines(self._engine_owner.reports(), settings.slots))
        super().__init__(context)

    async def respond(self, items: list[Item], reply: Reply) -> Tensors:
        rows = [partial(self._generate, item, reply) for item in items]
        return stack(await in_turns(self.context.ledger, items[0].request.key, rows))

    def close(self) -> None:
        super().close()
        self._engine_owner.stop()

    async def _generate(self, item: Item, reply: Reply) -> Row:
        await self.settle_sources(item, reply)
        if not item.request.finish_reason:
            async with self.generating(item) as completion:
                await completion.wait()
        return {"request": item.request, **_NO_TOKENS}


def _watch_hosted_llm(context: StepContext) -> None:
    """Wrong settings stop the start. A server that is down does not, since search works without it."""
    settings = context.pipeline.llm
    try:
        check_llm(settings)
    except Unavailable as error:
        log.warning("%s; only search works until it answers", error)
    probe, labels = HostedProbe(settings), {"replica": "0"}

    def read() -> Iterator[Reading]:
        yield metrics.ENGINE_UP, labels, probe.problem() is None
        yield metrics.SLOTS, labels, settings.slots
        yield metrics.SLOTS_USED, labels, min(context.ledger.tickets_out(), settings.slots)

    context.metrics.sample(read)

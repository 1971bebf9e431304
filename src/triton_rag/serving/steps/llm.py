"""Generates whole answers, and reports on the engines."""

from functools import partial

import numpy as np

from triton_rag.rag.generation.answer import AnswerDecoder
from triton_rag.serving.admission.row_turns import in_turns
from triton_rag.serving.calls import Reply, Row, StepContext, Tensors, stack
from triton_rag.serving.engine_owner import engines_for_step
from triton_rag.serving.steps.batching import Item
from triton_rag.serving.steps.generating import GeneratingStep
from triton_rag.serving.telemetry.readings import read_engines


class Llm(GeneratingStep):
    def __init__(self, context: StepContext) -> None:
        settings = context.pipeline.llm
        self._engine_owner = engines_for_step(settings, context.runtime.folder)
        super().__init__(context)
        context.metrics.sample(lambda: read_engines(self._engine_owner.reports(), settings.slots))

    async def respond(self, items: list[Item], reply: Reply) -> Tensors:
        rows = [partial(self._generate, item) for item in items]
        return stack(await in_turns(self.context.ledger, items[0].request.key, rows))

    def close(self) -> None:
        super().close()
        self._engine_owner.stop()

    async def _generate(self, item: Item) -> Row:
        token_ids: list[int] = []
        if item.request.finish_reason != "no_answer":
            # Decoding is the postprocessor's job, unless we have to watch for a stop word.
            answer = (
                AnswerDecoder(self.tokenizer, words) if (words := item.request.sampling.stop_words) else None
            )
            async with self.generating(item) as generation:
                async for tokens in generation:
                    token_ids += tokens
                    if answer:
                        answer.add(tokens)
                        if answer.stopped:
                            break
        return {
            "request": item.request,
            # Beam by token, as the native backend has it. Padded by one, so that it is never empty.
            "output_ids": np.array([[*token_ids, 0]], np.int32),
            "sequence_length": np.array([len(token_ids)], np.int32),
        }

"""Owns the engine processes, and generates whole answers."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from triton_rag.engines.supervisor import Supervisor
from triton_rag.rag.generation.answer import AnswerDecoder
from triton_rag.serving.calls import Reply, Row, StepContext, Tensors, stack
from triton_rag.serving.steps.batching import Item
from triton_rag.serving.steps.generating import GeneratingStep
from triton_rag.serving.telemetry.readings import read_engines


class Llm(GeneratingStep):
    def __init__(self, context: StepContext) -> None:
        settings = context.pipeline.llm
        self._supervisors = [
            Supervisor(settings, context.runtime.folder, n) for n in range(settings.replicas)
        ]
        # Engines that share a card would each count the other's loading against their own memory.
        with ThreadPoolExecutor(settings.replicas if len(settings.gpus) > 1 else 1) as pool:
            list(pool.map(Supervisor.start, self._supervisors))
        super().__init__(context)
        context.metrics.sample(lambda: read_engines(self._supervisors, settings.slots))

    async def respond(self, items: list[Item], reply: Reply) -> Tensors:
        return stack(await asyncio.gather(*map(self._generate, items)))

    def close(self) -> None:
        super().close()
        for supervisor in self._supervisors:
            supervisor.stop()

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

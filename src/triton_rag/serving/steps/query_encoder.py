"""Embeds each question and, for a follow-up, the question with its context. `rag_embed` ends here."""

import asyncio
import logging

from triton_rag.errors import InvalidRequest, RagError
from triton_rag.rag.generation.choice import greedy_answers, open_generator
from triton_rag.rag.generation.model import Prompt
from triton_rag.rag.pipeline import Rag
from triton_rag.serving.calls import Row, StepContext
from triton_rag.serving.request import Request
from triton_rag.serving.steps.batching import BatchingStep, Item

log = logging.getLogger(__name__)

_WARM_UP_SHAPES = ((1, 6), (1, 14), (1, 30), (4, 14), (16, 22), (32, 30))


class QueryEncoder(BatchingStep):
    name = "query_encoder"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self._rag = Rag(context.pipeline, context.gpu)
        # CUDA loads each kernel on first use, and chooses among them by the batch's size.
        for rows, words in _WARM_UP_SHAPES[: 1 if context.gpu is None else None]:
            self._rag.encoder.encode_queries(["word " * words] * rows)

    def check(self, request: Request) -> None:
        if request.route == "rag_embed":
            request.prompt_tokens = self._count_tokens(request.question.text)

    def process(self, items: list[Item]) -> list[Row]:
        plain = [item.request for item in items if item.request.route == "rag_embed"]
        asked = [item.request for item in items if item.request.route != "rag_embed"]
        # A search holds no ticket, so it may not use the engine.
        self._rag.rewrite(
            [request.question for request in asked if request.route != "rag_search"], self._generate
        )
        texts = iter(self._rag.encoder.encode_queries([request.question.text for request in plain])[:, None])
        questions = iter(self._rag.encode([request.question for request in asked]))
        return [
            {"embedding": next(texts if item.request.route == "rag_embed" else questions)} for item in items
        ]

    def _generate(self, prompts: list[Prompt]) -> list[str]:
        """A failure is only logged, since the questions can still be searched as they were asked."""
        context = self.context
        generator = open_generator(context.pipeline.llm, self._rag.chat, context.runtime.folder)
        generating = greedy_answers(generator, prompts, context.pipeline.llm.slots)
        try:
            # The requests' tickets must not expire meanwhile.
            return asyncio.run(asyncio.wait_for(generating, context.pipeline.admission.claim_seconds / 2))
        except (RagError, TimeoutError) as error:
            log.warning("questions were not rewritten: %s", type(error).__name__)
            return [""] * len(prompts)

    def finish(self, request: Request) -> Row:
        if request.route != "rag_embed":
            return {"request": request}
        self.context.ledger.leave(request.key)
        request.finish_reason = "stop"
        return {"details": request.details()}

    def _count_tokens(self, text: str) -> int:
        """A caller who stores the vector must not get one for the start of the text alone."""
        spec = self._rag.encoder.spec
        if (count := len(self._rag.encoder.tokenizer.encode(spec.query_prefix + text))) > spec.max_tokens:
            raise InvalidRequest(
                f"the text has {count} tokens, and the encoder reads {spec.max_tokens}; split it"
            )
        return count

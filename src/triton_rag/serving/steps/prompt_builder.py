"""Chooses the passages to send, and turns the request into the engine's tensors."""

import numpy as np

from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.rag.pipeline import Rag
from triton_rag.rag.prepared import Prepared
from triton_rag.serving.calls import Row, StepContext
from triton_rag.serving.native.tensors import native_inputs, start_clock
from triton_rag.serving.native.tickets import NativeTickets
from triton_rag.serving.request import LLM_ROUTES, Request
from triton_rag.serving.steps.batching import BatchingStep, Item


class PromptBuilderStep(BatchingStep):
    name = "prompt_builder"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self._rag = Rag(context.pipeline)
        self._rag.prompts()  # Reads the templates now, so that a bad one stops the start.
        chat = self._rag.chat
        self._end_ids = chat.model.end_ids if isinstance(chat, ChatFormat) else [0]
        self._tickets = NativeTickets(context) if context.pipeline.llm.is_native else None

    def process(self, items: list[Item]) -> list[Row]:
        prepared = [self._prepare(item.request) for item in items]
        return [self._tensors(item.request, each) for item, each in zip(items, prepared, strict=True)]

    def finish(self, request: Request) -> Row:
        if not self._tickets:
            return {"request": request}
        self._tickets.claim(request)
        start_clock(request)
        end_ids = [] if self.context.pipeline.llm.ignore_end_tokens else self._end_ids
        return {"request": request, **native_inputs(request, end_ids)}

    def close(self) -> None:
        if self._tickets:
            self._tickets.close()

    def _prepare(self, request: Request) -> Prepared:
        question, max_tokens, schema = request.question, request.max_tokens, request.sampling.json_schema
        if request.route in LLM_ROUTES:
            return Prepared(self._rag.prompts(json_schema=schema).build_without_sources(question, max_tokens))
        return self._rag.prepare(question, request.retrieved, max_tokens, schema)

    def _tensors(self, request: Request, prepared: Prepared) -> Row:
        sampling, prompt = request.sampling, prepared.prompt
        request.take_prepared(prepared)
        if not request.leads:
            request.question.history, request.question.instructions = [], ""
        # Our `llm` skips a request with no prompt. A native backend cannot, so it gets the least work.
        ids, max_tokens = (prompt.ids, prompt.max_tokens) if prompt else (self._end_ids[:1], 1)
        if self._tickets:
            request.max_tokens = max_tokens
        return {
            # A hosted LLM's prompt has no ids, and a tensor cannot be empty.
            "input_ids": np.array(ids or [0], np.int32),
            "input_lengths": np.array([len(ids)], np.int32),
            "request_output_len": np.array([max_tokens], np.int32),
            "temperature": np.array([sampling.temperature], np.float32),
            "runtime_top_p": np.array([sampling.top_p], np.float32),
            "seed": np.array([sampling.seed], np.uint64),
        }

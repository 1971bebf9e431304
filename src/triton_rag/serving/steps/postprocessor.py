"""Gives the finished answer its sources and its details."""

import time

from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.rag.generation.citations import find_citations
from triton_rag.serving.calls import Row, Step, StepCall, StepContext, Tensors, stack
from triton_rag.serving.native.tensors import read_answer
from triton_rag.serving.request import Request
from triton_rag.serving.steps.batching import Item, read_items
from triton_rag.settings.retrieval import ContextSettings


class Postprocessor(Step):
    """Drops nothing: a request that ran out of time while generating still gets its text."""

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        # Only the native backend leaves the decoding to this step.
        self._native_chat = ChatFormat(context.pipeline.llm) if context.pipeline.llm.is_native else None

    def answer(self, call: StepCall) -> Tensors:
        return stack([self._finish(item) for item in read_items(call)])

    def _finish(self, item: Item) -> Row:
        began, request, pipeline = time.monotonic(), item.request, self.context.pipeline
        settings = pipeline.for_collection(request.retrieved.collection).context
        if chat := self._native_chat:
            self.context.ledger.leave(request.key)
            read_answer(
                request, item.inputs, chat, [] if pipeline.llm.ignore_end_tokens else chat.model.end_ids
            )
        request.record("postprocessor", began)
        return {
            "response": request.answer + closing_text(request, settings),
            "sources": request.sources(pipeline),
            "details": closing_details(request, settings),
        }


def closing_text(request: Request, settings: ContextSettings) -> str:
    """Returns what follows the LLM's own words, or stands in for them."""
    refused = request.finish_reason == "no_answer"
    return settings.no_answer_text if refused and not request.answer else request.ending


def closing_details(request: Request, settings: ContextSettings) -> str:
    passages = [candidate.passage for candidate in request.retrieved.candidates]
    # In JSON, `[1]` is a list.
    cites = settings.citations and passages and not request.sampling.json_schema
    return request.details(find_citations(request.answer, passages) if cites else [])

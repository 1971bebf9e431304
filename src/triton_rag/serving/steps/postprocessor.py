"""Turns the engine's tokens into the answer, its sources and its details."""

import time

from triton_rag.rag.generation.answer import AnswerDecoder
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.rag.generation.citations import find_citations
from triton_rag.serving.calls import Row, Step, StepCall, StepContext, Tensors, stack
from triton_rag.serving.native.tensors import answer_tokens
from triton_rag.serving.request import Request
from triton_rag.serving.steps.batching import Item, read_items
from triton_rag.settings.retrieval import ContextSettings


class Postprocessor(Step):
    """Drops nothing: a request that ran out of time while generating still gets its text."""

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        chat = ChatFormat(context.pipeline.llm)
        self._tokenizer = chat.tokenizer
        self._end_ids = [] if context.pipeline.llm.ignore_end_tokens else chat.model.end_ids

    def answer(self, call: StepCall) -> Tensors:
        return stack([self._finish(item) for item in read_items(call)])

    def _finish(self, item: Item) -> Row:
        began, request, pipeline = time.monotonic(), item.request, self.context.pipeline
        settings = pipeline.for_collection(request.retrieved.collection).context
        answer = AnswerDecoder(self._tokenizer, request.sampling.stop_words)
        tokens = item.inputs["output_ids"][0, : item.inputs["sequence_length"][0]].tolist()
        if self.context.pipeline.llm.is_native:
            self.context.ledger.leave(request.key)
            tokens = answer_tokens(request, tokens, self._end_ids)
        answer.add(tokens)
        answer.finish()
        request.record("postprocessor", began)
        return {
            "response": settings.no_answer_text
            if request.finish_reason == "no_answer"
            else answer.text + request.ending,
            "sources": request.sources(pipeline),
            "details": closing_details(request, answer, settings),
        }


def closing_details(request: Request, answer: AnswerDecoder, settings: ContextSettings) -> str:
    if answer.stopped:
        request.finish_reason = "stop"
    passages = [candidate.passage for candidate in request.retrieved.candidates]
    citations = find_citations(answer.text, passages) if settings.citations and passages else []
    return request.details(len(answer.token_ids), citations)

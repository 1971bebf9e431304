"""Checks each finished answer against its sources, and gives it its citations and details."""

import time
from collections.abc import Sequence

from triton_rag.rag.checks.checker import Checker
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.serving.calls import Row, Step, StepCall, StepContext, Tensors, stack
from triton_rag.serving.native.tensors import read_answer
from triton_rag.serving.request import Request
from triton_rag.serving.steps.batching import Item, read_items
from triton_rag.serving.steps.checking import check_answers, closing_text, wait_for_more


class Postprocessor(Step):
    """Drops nothing: a request that ran out of time while generating still gets its text."""

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        # Only the native backend leaves the decoding to this step.
        self._native_chat = ChatFormat(context.pipeline.llm) if context.pipeline.llm.is_native else None
        self._checker = Checker(context.pipeline, context.gpu)
        self._checker.warm_up()

    def run(self, calls: Sequence[StepCall]) -> list[Tensors | Exception]:
        began = time.monotonic()
        # Triton gathers the next batch meanwhile.
        wait_for_more(self.context, len(calls))
        return self._results(calls, began)

    def _results(self, calls: Sequence[StepCall], began: float) -> list[Tensors | Exception]:
        try:
            return [*self._finish(calls, began)]
        except Exception as error:
            # Find out which call it was, so that the others do not fail with it.
            return [error] if len(calls) == 1 else [self._results([call], began)[0] for call in calls]

    def _finish(self, calls: Sequence[StepCall], began: float) -> list[Tensors]:
        groups = [read_items(call) for call in calls]
        try:
            check_answers(self._checker, [self._written(item) for items in groups for item in items])
        finally:
            # The ticket lasts until here, so that admission bounds this step's queue too.
            for items in groups:
                self.context.ledger.leave(items[0].request.key)
        return [stack([self._row(item.request, began) for item in items]) for items in groups]

    def _written(self, item: Item) -> Request:
        if chat := self._native_chat:
            end_ids = [] if self.context.pipeline.llm.ignore_end_tokens else chat.model.end_ids
            read_answer(item.request, item.inputs, chat, end_ids)
        return item.request

    def _row(self, request: Request, began: float) -> Row:
        request.record("postprocessor", began)
        return {
            "response": request.answer + closing_text(request, self.context.pipeline),
            "sources": request.sources(self.context.pipeline),
            "details": request.details(),
        }

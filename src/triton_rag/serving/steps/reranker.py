"""Orders the candidates with a cross-encoder. It is the last step of `rag_search`."""

import logging

from triton_rag.rag.pipeline import Rag
from triton_rag.rag.sources import explain_search
from triton_rag.serving.calls import Row, StepContext
from triton_rag.serving.request import Request
from triton_rag.serving.steps.batching import BatchingStep, Item

log = logging.getLogger(__name__)


class RerankerStep(BatchingStep):
    name = "reranker"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self._rag = Rag(context.pipeline, context.gpu)
        self._rag.reranker.warm_up()
        self._warned: set[str] = set()

    def process(self, items: list[Item]) -> list[Row]:
        requests = [item.request for item in items]
        reranked = self._rag.rerank([request.retrieved for request in requests])
        for request, retrieved in zip(requests, reranked, strict=True):
            request.retrieved = retrieved
            if retrieved.warning and retrieved.warning not in self._warned:
                self._warned.add(retrieved.warning)
                log.warning("a request was %s", retrieved.warning)
        return [{} for _ in items]

    def finish(self, request: Request) -> Row:
        if request.route != "rag_search":
            return {"request": request}
        self.context.ledger.leave(request.key)
        if request.question.explain:
            request.more_details["explain"] = explain_search(request.retrieved)
        del request.retrieved.candidates[request.question.max_passages :]
        request.finish_reason = "stop"
        return {"sources": request.sources(self.context.pipeline), "details": request.details()}

"""Embeds each question and, for a follow-up, the question with its context. `rag_embed` ends here."""

from triton_rag.errors import InvalidRequest
from triton_rag.rag.pipeline import Rag
from triton_rag.serving.calls import Row, StepContext
from triton_rag.serving.request import Request
from triton_rag.serving.steps.batching import BatchingStep, Item

_WARM_UP_SHAPES = ((1, 6), (1, 14), (1, 30), (4, 14), (16, 22), (32, 30))


class QueryEncoder(BatchingStep):
    name = "query_encoder"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self._rag = Rag(context.pipeline, context.gpu)
        # CUDA loads each kernel on first use, and chooses among them by the batch's size.
        for rows, words in _WARM_UP_SHAPES[: 1 if context.gpu is None else None]:
            self._rag.encoder.encode_queries(["word " * words] * rows)

    def process(self, items: list[Item]) -> list[Row]:
        for item in items:
            if item.request.route == "rag_embed":
                item.request.prompt_tokens = self._count_tokens(item.request.question.text)
        return [{"embedding": rows} for rows in self._rag.encode([item.request.question for item in items])]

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

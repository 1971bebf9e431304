"""Embeds each question and, for a follow-up, the question with its context. `rag_embed` ends here."""

from triton_rag.errors import InvalidRequest
from triton_rag.models.encoder import load_encoder
from triton_rag.rag.question.followups import search_texts
from triton_rag.serving.calls import Row, StepContext
from triton_rag.serving.request import Request
from triton_rag.serving.steps.batching import BatchingStep, Item

_WARM_UP_SHAPES = ((1, 6), (1, 14), (1, 30), (4, 14), (16, 22), (32, 30))


class QueryEncoder(BatchingStep):
    name = "query_encoder"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self._encoder = load_encoder(context.pipeline.encoder, context.gpu)
        # CUDA loads each kernel on first use, and chooses among them by the batch's size.
        for rows, words in _WARM_UP_SHAPES[: 1 if context.gpu is None else None]:
            self._encoder.encode_queries(["word " * words] * rows)

    def process(self, items: list[Item]) -> list[Row]:
        for item in items:
            if item.request.route == "rag_embed":
                item.request.prompt_tokens = self._count_tokens(item.request.question.text)
        texts = [search_texts(item.request.question, self.context.pipeline.retrieval) for item in items]
        vectors = self._encoder.encode_queries([text for group in texts for text in group])
        rows = []
        for group in texts:
            rows.append({"embedding": vectors[: len(group)]})
            vectors = vectors[len(group) :]
        return rows

    def finish(self, request: Request) -> Row:
        if request.route != "rag_embed":
            return {"request": request}
        self.context.ledger.leave(request.key)
        request.finish_reason = "stop"
        return {"details": request.details()}

    def _count_tokens(self, text: str) -> int:
        """A caller who stores the vector must not get one for the start of the text alone."""
        spec = self._encoder.spec
        if (count := len(self._encoder.tokenizer.encode(spec.query_prefix + text))) > spec.max_tokens:
            raise InvalidRequest(
                f"the text has {count} tokens, and the encoder reads {spec.max_tokens}; split it"
            )
        return count

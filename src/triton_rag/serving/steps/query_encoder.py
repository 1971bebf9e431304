"""Embeds each question and, for a follow-up, the question with its context."""

from triton_rag.models.encoder import load_encoder
from triton_rag.retrieval.followups import search_texts
from triton_rag.serving.calls import Row, StepContext
from triton_rag.serving.steps.stage import Item, Stage


class QueryEncoder(Stage):
    name = "query_encoder"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self._encoder = load_encoder(context.pipeline.encoder, context.gpu)
        self._encoder.encode_queries(["warm-up"])

    def process(self, items: list[Item]) -> list[Row]:
        texts = [search_texts(item.request.question, self.context.pipeline.retrieval) for item in items]
        vectors = self._encoder.encode_queries([text for group in texts for text in group])
        rows = []
        for group in texts:
            rows.append({"embedding": vectors[: len(group)]})
            vectors = vectors[len(group) :]
        return rows

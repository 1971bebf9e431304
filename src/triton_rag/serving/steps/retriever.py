"""Finds candidate passages in the live release, by vector and by keyword."""

from triton_rag.errors import RagError
from triton_rag.index.catalog import Catalog
from triton_rag.models.encoder import load_encoder
from triton_rag.rag.question.followups import search_texts
from triton_rag.rag.retrieval.retriever import Retriever
from triton_rag.serving.calls import Row, StepContext
from triton_rag.serving.steps.batching import BatchingStep, Item
from triton_rag.serving.telemetry.readings import read_index


class RetrieverStep(BatchingStep):
    name = "retriever"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        pipeline = context.pipeline
        self._catalog = Catalog(pipeline.index, load_encoder(pipeline.encoder).identity, context.gpu)
        self._catalog.watch()
        self._retriever = Retriever(self._catalog, pipeline)
        context.metrics.sample(lambda: read_index(self._catalog))

    def process(self, items: list[Item]) -> list[Row]:
        questions = [item.request.question for item in items]
        # The rows of one call are padded to the same number of vectors.
        counts = [len(search_texts(question, self.context.pipeline.retrieval)) for question in questions]
        vectors = [item.inputs["embedding"][:count] for item, count in zip(items, counts, strict=True)]
        for item, found in zip(items, self._retriever.retrieve(questions, vectors), strict=True):
            if isinstance(found, RagError):
                raise found
            item.request.retrieved = found
        return [{} for _ in items]

    def close(self) -> None:
        self._catalog.close()

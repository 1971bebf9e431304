"""Finds candidate passages in the live release, by vector and by keyword."""

from triton_rag.index.catalog import Catalog
from triton_rag.rag.pipeline import Rag
from triton_rag.serving.calls import Row, StepContext
from triton_rag.serving.steps.batching import BatchingStep, Item
from triton_rag.serving.telemetry.readings import read_index


class RetrieverStep(BatchingStep):
    name = "retriever"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self._rag = Rag(context.pipeline)
        self._catalog = Catalog(context.pipeline.index, self._rag.encoder.identity, context.gpu)
        self._catalog.watch()
        context.metrics.sample(lambda: read_index(self._catalog))

    def process(self, items: list[Item]) -> list[Row]:
        questions = [item.request.question for item in items]
        vectors = [item.inputs["embedding"] for item in items]
        for item, found in zip(items, self._rag.retrieve(self._catalog.get, questions, vectors), strict=True):
            item.request.retrieved = found
        return [{} for _ in items]

    def close(self) -> None:
        self._catalog.close()

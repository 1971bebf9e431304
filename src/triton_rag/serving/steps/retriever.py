"""Finds candidate passages in the live release, by vector and by keyword."""

from msgspec.structs import replace

from triton_rag.rag.pipeline import Rag
from triton_rag.search.catalog import Catalog
from triton_rag.serving.calls import Row, StepContext
from triton_rag.serving.request import Request
from triton_rag.serving.steps.batching import BatchingStep, Item
from triton_rag.serving.telemetry.readings import read_index


class RetrieverStep(BatchingStep):
    name = "retriever"

    def __init__(self, context: StepContext) -> None:
        super().__init__(context)
        self._rag = Rag(context.pipeline)
        self._catalog = Catalog(context.pipeline.index, self._rag.encoder.identity, context.gpu)
        self._catalog.watch()
        # So that the first misspelt question does not wait for this to load.
        self._rag.retriever.encoder.encode_queries(["word"])
        context.metrics.sample(lambda: read_index(self._catalog))

    def check(self, request: Request) -> None:
        for collection in request.question.asked_collections:
            self._catalog.get(collection)

    def process(self, items: list[Item]) -> list[Row]:
        for for_prompt in (True, False):
            alike = [item for item in items if (item.request.route != "rag_search") == for_prompt]
            questions, vectors = (
                [replace(item.request.question, deadline=item.request.deadline) for item in alike],
                [item.inputs["embedding"] for item in alike],
            )
            for item, found in zip(
                alike, self._rag.retrieve(self._catalog.get, questions, vectors, for_prompt), strict=True
            ):
                item.request.retrieved = found
        return [{} for _ in items]

    def close(self) -> None:
        self._catalog.close()

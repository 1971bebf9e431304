"""The two systems under test: the pipeline, and plain dense top-5."""

from collections.abc import Callable, Sequence

from triton_rag.errors import RagError
from triton_rag.evaluation.model import Example, Outcome
from triton_rag.index.release import Release
from triton_rag.rag.context.selection import best_relevance, is_refused
from triton_rag.rag.generation.prompt import Prompt
from triton_rag.rag.model import Question, Retrieved
from triton_rag.rag.pipeline import Rag
from triton_rag.settings.pipeline import Pipeline

_BATCH = 32
# Enough passages to rank ten documents, when each has several.
_RANKED_PASSAGES = 50
_DENSE_PASSAGES = 5


class Systems:
    """Holds the models, on the pipeline's first GPUs where it has some."""

    def __init__(self, pipeline: Pipeline, max_tokens: int | None) -> None:
        self._context, self._max_tokens = pipeline.context, max_tokens
        # Refusal is noted apart, so that one pass measures it both off and on.
        self._rag = Rag(pipeline.changed(context={"refuse": False}))
        self._dense = Rag(pipeline.changed(retrieval={"hybrid": False}, reranker={"enabled": False}))
        self._dense.encoder = self._rag.encoder

    def served(self, release: Release, examples: Sequence[Example]) -> list[Outcome]:
        searched = self._rag.search(lambda _: release, [e.question(_RANKED_PASSAGES) for e in examples])
        return [
            self._outcome(example, found, is_refused(found, self._context), self._rag.build_prompt)
            for example, found in zip(examples, searched, strict=True)
        ]

    def dense(self, release: Release, examples: Sequence[Example]) -> list[Outcome]:
        def top_5(question: Question, found: Retrieved, max_tokens: int | None) -> Prompt:
            return self._rag.prompts.build(question, found.candidates[:_DENSE_PASSAGES], max_tokens)

        searched = self._dense.search(lambda _: release, [e.question(_RANKED_PASSAGES) for e in examples])
        return [self._outcome(*both, False, top_5) for both in zip(examples, searched, strict=True)]

    def _outcome(
        self, example: Example, found: Retrieved, refused: bool, build: Callable[..., Prompt | None]
    ) -> Outcome:
        try:
            prompt = build(example.question(), found, self._max_tokens) or Prompt([], [], 0)
        except RagError as error:
            raise RagError(f"question {example.id}: {error}") from None
        return Outcome(
            example=example,
            ranking=[candidate.passage.doc_id for candidate in found.candidates],
            context=[candidate.passage for candidate in prompt.candidates],
            best_relevance=best_relevance(found),
            refused=refused,
            warning=found.warning,
            prompt=prompt.ids,
        )


def batches(examples: Sequence[Example]) -> list[Sequence[Example]]:
    return [examples[start : start + _BATCH] for start in range(0, len(examples), _BATCH)]

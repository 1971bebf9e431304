"""The systems under test: the pipeline, its own ranking cut at a fixed length, and plain dense search."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from triton_rag.errors import RagError
from triton_rag.evaluation.model import Example, Outcome
from triton_rag.rag.context.confidence import best_relevance
from triton_rag.rag.generation.model import Prompt
from triton_rag.rag.model import Retrieved
from triton_rag.rag.pipeline import Generate, Rag
from triton_rag.rag.retrieval.retriever import PROMPT_CANDIDATES
from triton_rag.search.release import Release
from triton_rag.settings.pipeline import Pipeline

_BATCH = 32
_DENSE_PASSAGES = 5


class Systems:
    """Holds the models, on the pipeline's first GPUs where it has some."""

    def __init__(self, pipeline: Pipeline, max_tokens: int | None, generate: Generate) -> None:
        """`generate` is called only with `retrieval.rewrite`."""
        self._rag, self._max_tokens, self._generate = Rag(pipeline), max_tokens, generate
        plain = {"hybrid": False, "spelling": False, "abbreviations": False}
        self._dense = Rag(pipeline.changed(retrieval=plain, reranker={"enabled": False}))
        self._dense.encoder = self._rag.encoder
        own = {name: {"context": {"refuse": False}} for name in pipeline.collections}
        self._never_refusing = Rag(pipeline.changed(context={"refuse": False}, collections=own))
        self._never_refusing.chat = self._rag.chat

    def search(self, release: Release, examples: Sequence[Example]) -> list[Retrieved]:
        questions = [example.question() for example in examples]
        self._rag.rewrite(questions, self._generate)
        return self._rag.search(lambda _: release, questions)

    def served(self, example: Example, found: Retrieved) -> Outcome:
        """A refused question keeps the prompt that it would have had, to measure with refusal off too."""
        with _naming(example):
            prepared = self._rag.prepare(example.question(), found, self._max_tokens)
            refused, low_confidence = prepared.prompt is None, prepared.details["confidence"] == "low"
            if refused:
                prepared = self._never_refusing.prepare(example.question(), found, self._max_tokens)
        outcome = _outcome(example, found, prepared.prompt, refused, low_confidence)
        return replace(outcome, signs=prepared.signs, coverage_prompt=prepared.coverage_prompt)

    def top(self, example: Example, found: Retrieved, count: int) -> Outcome:
        with _naming(example):
            prompt = self._rag.prompts(found.collection).build(
                example.question(), found.candidates[:count], self._max_tokens
            )
        return _outcome(example, found, prompt, refused=False, low_confidence=False)

    def dense(self, release: Release, examples: Sequence[Example]) -> list[Outcome]:
        # As many as the pipeline ranks, which is enough for ten documents when each has several.
        questions = [example.question(PROMPT_CANDIDATES) for example in examples]
        searched = self._dense.search(lambda _: release, questions, for_prompt=False)
        return [self.top(*both, _DENSE_PASSAGES) for both in zip(examples, searched, strict=True)]


def batches(examples: Sequence[Example]) -> list[Sequence[Example]]:
    return [examples[start : start + _BATCH] for start in range(0, len(examples), _BATCH)]


def _outcome(
    example: Example, found: Retrieved, prompt: Prompt | None, refused: bool, low_confidence: bool
) -> Outcome:
    return Outcome(
        example=example,
        ranking=[candidate.passage.doc_id for candidate in found.candidates],
        context=[candidate.passage for candidate in prompt.candidates] if prompt else [],
        best_relevance=best_relevance(found),
        refused=refused,
        low_confidence=low_confidence,
        warning=found.warning,
        prompt=prompt,
        found=[candidate.passage for _, candidate in sorted(found.by_row().items())],
    )


@contextmanager
def _naming(example: Example) -> Iterator[None]:
    try:
        yield
    except RagError as error:
        raise RagError(f"question {example.id}: {error}") from None

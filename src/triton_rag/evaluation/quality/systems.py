"""The systems under test: the pipeline, its own ranking cut at a fixed length, and plain dense search."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from triton_rag.errors import RagError
from triton_rag.evaluation.model import Example, Outcome
from triton_rag.rag.context.confidence import best_relevance
from triton_rag.rag.generation.model import Prompt
from triton_rag.rag.model import Question, Retrieved
from triton_rag.rag.pipeline import Generate, Rag
from triton_rag.rag.prepared import Prepared
from triton_rag.rag.retrieval.retriever import PROMPT_CANDIDATES
from triton_rag.rag.steps.loop import Loop
from triton_rag.rag.steps.task import Task
from triton_rag.search.release import Release
from triton_rag.settings.pipeline import Pipeline

_BATCH = 32
_DENSE_PASSAGES = 5


class Systems:
    """Holds the models, on the pipeline's first GPUs where it has some."""

    def __init__(self, pipeline: Pipeline, max_tokens: int | None, generate: Generate) -> None:
        """`generate` is called only to rewrite or translate a question."""
        self._rag, self._max_tokens, self._generate = Rag(pipeline), max_tokens, generate
        plain = {"hybrid": False, "spelling": False, "abbreviations": False}
        self._dense = Rag(pipeline.changed(retrieval=plain, reranker={"enabled": False}))
        self._dense.encoder = self._rag.encoder
        own = {name: {"context": {"refuse": False}} for name in pipeline.collections}
        self._never_refusing = Rag(pipeline.changed(context={"refuse": False}, collections=own))
        self._never_refusing.chat = self._rag.chat
        # By id: each question with the LLM's translation and rewrites.
        self._asked: dict[str, Question] = {}

    def search(self, release: Release, examples: Sequence[Example]) -> list[Retrieved]:
        questions = [example.question() for example in examples]
        self._rag.rewrite(questions, self._generate)
        self._asked |= {example.id: question for example, question in zip(examples, questions, strict=True)}
        return self._rag.search(lambda _: release, questions)

    def served(self, example: Example, found: Retrieved) -> Outcome:
        """A refused question keeps the prompt that it would have had, to measure with refusal off too."""
        question = self._asked[example.id]
        with _naming(example):
            prepared = self._rag.prepare(question, found, self._max_tokens)
            _take(outcome := _outcome(example, found, None), prepared)
            if outcome.refused:
                forced = self._never_refusing.prepare(question, found, self._max_tokens)
                outcome.prompt, outcome.signs = forced.prompt, forced.signs
                outcome.context = [source.passage for source in forced.sources]
        return outcome

    async def take_steps(self, release: Release, outcome: Outcome, loop: Loop) -> None:
        """Asks whether the question is covered, and takes the further steps that the server would."""

        async def prepare_again(question: Question) -> Prepared:
            [found] = self._rag.search(lambda _: release, [question])
            outcome.found = [candidate.passage for candidate in found.by_row().values()]
            return self._rag.prepare(question, found, self._max_tokens)

        if first := outcome.prepared:
            question = self._asked[outcome.example.id]
            task = Task(question, release.collection, self._max_tokens, None, math.inf, prepare_again)
            await loop.cover(first)
            if (last := await loop.run(task, first)) is not first:
                _take(outcome, last)
            outcome.steps, outcome.step_tokens = [*first.steps, *task.steps], task.tokens

    def top(self, example: Example, found: Retrieved, count: int) -> Outcome:
        with _naming(example):
            prompt = self._rag.prompts(found.collection).build(
                example.question(), found.candidates[:count], self._max_tokens
            )
        return _outcome(example, found, prompt)

    def dense(self, release: Release, examples: Sequence[Example]) -> list[Outcome]:
        # As many as the pipeline ranks, which is enough for ten documents when each has several.
        questions = [example.question(PROMPT_CANDIDATES) for example in examples]
        searched = self._dense.search(lambda _: release, questions, for_prompt=False)
        return [self.top(*both, _DENSE_PASSAGES) for both in zip(examples, searched, strict=True)]


def batches(examples: Sequence[Example]) -> list[Sequence[Example]]:
    return [examples[start : start + _BATCH] for start in range(0, len(examples), _BATCH)]


def _take(outcome: Outcome, prepared: Prepared) -> None:
    outcome.prepared, outcome.prompt, outcome.signs = prepared, prepared.prompt, prepared.signs
    outcome.context = [source.passage for source in prepared.sources]
    outcome.refused = not (prepared.prompt or prepared.answer)
    outcome.low_confidence = prepared.details.get("confidence") == "low"


def _outcome(example: Example, found: Retrieved, prompt: Prompt | None) -> Outcome:
    return Outcome(
        example=example,
        ranking=[candidate.passage.doc_id for candidate in found.candidates],
        context=[candidate.passage for candidate in prompt.candidates] if prompt else [],
        best_relevance=best_relevance(found),
        refused=False,
        low_confidence=False,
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

"""The two systems under test: the pipeline's own steps, and plain dense top-5."""

from collections.abc import Sequence
from dataclasses import dataclass

from triton_rag.errors import RagError
from triton_rag.evaluation.model import Example, Outcome
from triton_rag.index.release import Release
from triton_rag.models.encoder import load_encoder
from triton_rag.rag.context.selection import best_relevance, is_refused, select_context
from triton_rag.rag.generation.prompt import PromptBuilder
from triton_rag.rag.model import Candidate, Question, Retrieved
from triton_rag.rag.retrieval.reranking import Reranker
from triton_rag.rag.retrieval.retriever import Retriever
from triton_rag.settings.pipeline import Pipeline
from triton_rag.settings.retrieval import RetrievalSettings

_BATCH = 32
# Enough passages to rank ten documents, when each has several.
_RANKED_PASSAGES = 50
_DENSE_PASSAGES = 5


@dataclass(frozen=True)
class _Pinned:
    """Stands where the catalog does, so that every question sees one release, live or not."""

    release: Release

    def get(self, collection: str | None) -> Release:
        return self.release


class Systems:
    """Holds the models, on the pipeline's first GPUs where it has some."""

    def __init__(self, pipeline: Pipeline, max_tokens: int) -> None:
        self._pipeline, self._max_tokens = pipeline, max_tokens
        self._encoder = load_encoder(pipeline.encoder)
        self._reranker = Reranker(pipeline, next(iter(pipeline.reranker.gpus), None))
        self._prompts = PromptBuilder(pipeline)

    def served(self, release: Release, examples: Sequence[Example]) -> list[Outcome]:
        settings = self._pipeline.context
        never_refusing = settings.model_copy(update={"refuse": False})
        outcomes = []
        for example, found in zip(examples, self.search(release, examples), strict=True):
            context = select_context(_question(example), found, never_refusing, self._prompts.count_tokens)
            outcomes.append(self._outcome(example, found, context, is_refused(found, settings)))
        return outcomes

    def dense(self, release: Release, examples: Sequence[Example]) -> list[Outcome]:
        plain = self._pipeline.model_copy(update={"retrieval": RetrievalSettings(hybrid=False)})
        return [
            self._outcome(example, found, found.candidates[:_DENSE_PASSAGES], refused=False)
            for example, found in zip(examples, self._retrieve(plain, release, examples), strict=True)
        ]

    def search(self, release: Release, examples: Sequence[Example]) -> list[Retrieved]:
        """What `rag_search` gives."""
        retrieved = self._retrieve(self._pipeline, release, examples)
        return self._reranker.rerank([_question(example) for example in examples], retrieved)

    def _retrieve(self, pipeline: Pipeline, release: Release, examples: Sequence[Example]) -> list[Retrieved]:
        questions = [_question(example, _RANKED_PASSAGES) for example in examples]
        vectors = self._encoder.encode_queries([question.text for question in questions])
        retrieved = []
        for result in Retriever(_Pinned(release), pipeline).retrieve(questions, list(vectors[:, None])):
            if isinstance(result, RagError):
                raise result
            retrieved.append(result)
        return retrieved

    def _outcome(
        self, example: Example, found: Retrieved, context: list[Candidate], refused: bool
    ) -> Outcome:
        try:
            prompt = self._prompts.build(_question(example), context, self._max_tokens)
        except RagError as error:
            raise RagError(f"question {example.id}: {error}") from None
        return Outcome(
            example=example,
            ranking=[candidate.passage.doc_id for candidate in found.candidates],
            context=[candidate.passage for candidate in prompt.candidates],
            best_relevance=best_relevance(found),
            refused=refused,
            warning=found.warning,
            prompt=list(prompt.ids),
        )


def batches(examples: Sequence[Example]) -> list[Sequence[Example]]:
    return [examples[start : start + _BATCH] for start in range(0, len(examples), _BATCH)]


def _question(example: Example, max_passages: int | None = None) -> Question:
    return Question(text=example.text, groups=None, max_passages=max_passages)

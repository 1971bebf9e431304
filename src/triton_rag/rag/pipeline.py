"""The way from a question to a prompt: encode, retrieve, rerank, build the prompt.

Triton runs each method in a step of its own. `eval`, the quality gate and `bench` call the same ones.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from triton_rag.index.storage.arrays import Vectors
from triton_rag.models.encoder import Encoder, load_encoder
from triton_rag.rag.context.selection import select_context
from triton_rag.rag.generation.prompt import Prompt, PromptBuilder
from triton_rag.rag.model import Question, Retrieved
from triton_rag.rag.question.followups import search_texts
from triton_rag.rag.retrieval.reranking import Reranker
from triton_rag.rag.retrieval.retriever import Releases, Retriever
from triton_rag.settings.pipeline import Pipeline


class Rag:
    """Each model is loaded on first use, so a Triton step loads only its own."""

    def __init__(self, pipeline: Pipeline, gpu: int | None = None) -> None:
        """Without a `gpu`, each model goes on the first one that its settings name."""
        self.pipeline, self._gpu = pipeline, gpu
        self._retriever = Retriever(pipeline)

    @cached_property
    def encoder(self) -> Encoder:
        return load_encoder(self.pipeline.encoder, self._gpu)

    @cached_property
    def reranker(self) -> Reranker:
        first = next(iter(self.pipeline.reranker.gpus), None)
        return Reranker(self.pipeline, first if self._gpu is None else self._gpu)

    @cached_property
    def prompts(self) -> PromptBuilder:
        return PromptBuilder(self.pipeline)

    def encode(self, questions: Sequence[Question]) -> list[Vectors]:
        """Returns each question's vectors, one for each text that it is searched by."""
        texts = [search_texts(question, self.pipeline.retrieval) for question in questions]
        vectors = self.encoder.encode_queries([text for group in texts for text in group])
        return np.split(vectors, np.cumsum([len(group) for group in texts])[:-1])

    def retrieve(
        self, releases: Releases, questions: Sequence[Question], vectors: Sequence[Vectors]
    ) -> list[Retrieved]:
        return self._retriever.retrieve(releases, questions, vectors)

    def rerank(self, questions: Sequence[Question], found: Sequence[Retrieved]) -> list[Retrieved]:
        return self.reranker.rerank(questions, found)

    def search(self, releases: Releases, questions: Sequence[Question]) -> list[Retrieved]:
        """Runs the first three steps, as `rag_search` does."""
        return self.rerank(questions, self.retrieve(releases, questions, self.encode(questions)))

    def build_prompt(self, question: Question, found: Retrieved, max_tokens: int | None) -> Prompt | None:
        """Returns None if the documents hold no answer."""
        chosen = select_context(question, found, self.pipeline.context, self.prompts.count_tokens)
        return self.prompts.build(question, chosen, max_tokens) if chosen else None

"""The way from a question to a prompt: encode, retrieve, rerank, prepare.

Triton runs each method in a step of its own. `eval`, the quality gate and `bench` call the same ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from triton_rag.errors import InvalidRequest
from triton_rag.models.encoder import Encoder, load_encoder
from triton_rag.rag.checks.model import Checked, Signs
from triton_rag.rag.checks.signs import is_always_covered, read_signs
from triton_rag.rag.checks.verdict import is_weak
from triton_rag.rag.context.confidence import is_refused
from triton_rag.rag.context.selection import Selection, select_context
from triton_rag.rag.generation.chat import ChatFormat, chat_format
from triton_rag.rag.generation.hosted.messages import MessageFormat
from triton_rag.rag.generation.model import Prompt
from triton_rag.rag.generation.prompt import PromptBuilder
from triton_rag.rag.generation.template import PromptTemplate, load_templates
from triton_rag.rag.model import Question, Retrieved
from triton_rag.rag.question import rewriting, translating
from triton_rag.rag.question.needs import is_small_talk
from triton_rag.rag.question.understanding import understand
from triton_rag.rag.retrieval.reranking import Reranker
from triton_rag.rag.retrieval.retriever import Releases, Retriever
from triton_rag.rag.sources import closest_documents, explain_search
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.arrays import Vectors
from triton_rag.text.languages import foreign_language

# Returns the LLM's greedy answer to each prompt.
Generate = Callable[[list[Prompt]], list[str]]

_PARTIAL_WARNING = "answered from parts of a document that is too long for the prompt"
_ROWS_WARNING = "the question may be about more rows of a table than fit the prompt"


@dataclass(frozen=True)
class Prepared:
    # None if the question is refused.
    prompt: Prompt | None
    # For the answer's `details`: `confidence`, and at times `closest`, `warning` and `explain`.
    details: dict[str, Any] = field(default_factory=dict)
    # What to add after the LLM's answer.
    ending: str = ""
    # For the checks. A prompt with no sources has no signs, and its answer is not checked.
    signs: Signs | None = None
    coverage_prompt: Prompt | None = None
    closest: list[dict[str, Any]] = field(default_factory=list)


class Rag:
    """Each model is loaded on first use, so a Triton step loads only its own."""

    def __init__(self, pipeline: Pipeline, gpu: int | None = None) -> None:
        """Without a `gpu`, each model goes on the first one that its settings name."""
        self.pipeline, self._gpu = pipeline, gpu
        self.retriever, self._translator = Retriever(pipeline), translating.Translator()

    @cached_property
    def encoder(self) -> Encoder:
        return load_encoder(self.pipeline.encoder, self._gpu)

    @cached_property
    def reranker(self) -> Reranker:
        first = next(iter(self.pipeline.reranker.gpus), None)
        return Reranker(self.pipeline, first if self._gpu is None else self._gpu)

    @cached_property
    def chat(self) -> ChatFormat | MessageFormat:
        return chat_format(self.pipeline.llm)

    @cached_property
    def templates(self) -> dict[str, PromptTemplate]:
        return load_templates(self.pipeline)

    def prompts(self, collection: str = "", json_schema: str | None = None) -> PromptBuilder:
        pipeline = self.pipeline.for_collection(collection)
        return PromptBuilder(pipeline, self.chat, self.templates[pipeline.prompt.template], json_schema)

    def rewrite(self, questions: Sequence[Question], generate: Generate) -> None:
        """Gives each question the LLM's translation and rewrites, if any. It comes before `encode`."""
        self._translate(questions, generate)
        if self.pipeline.retrieval.rewrite and (asked := [q for q in questions if not is_small_talk(q.text)]):
            prompts = [
                self.prompts().build_chat(rewriting.rewriting_chat(q), rewriting.MAX_TOKENS) for q in asked
            ]
            for question, reply in zip(asked, generate(prompts), strict=True):
                question.rewrites = rewriting.read_rewrites(question, reply)

    def _translate(self, questions: Sequence[Question], generate: Generate) -> None:
        llm, reranker = self.pipeline.llm, self.pipeline.reranker
        # Other questions wait meanwhile, and on a CPU that would be seconds.
        if llm.is_native or not (llm.gpus or llm.is_hosted) or "en" not in reranker.languages:
            return
        if foreign := [
            q for q in questions if reranker.enabled and foreign_language(q.text, reranker.languages)
        ]:
            build = partial(self.prompts().build_chat, max_tokens=translating.MAX_TOKENS)
            texts = self._translator.translate(
                [q.text for q in foreign], lambda c: generate([*map(build, c)])
            )
            for question, text in zip(foreign, texts, strict=True):
                question.translation = text

    def encode(self, questions: Sequence[Question]) -> list[Vectors]:
        """Returns each question's vectors, one for each text that it is searched by."""
        texts = [understand(question, self.pipeline.retrieval).texts for question in questions]
        vectors = self.encoder.encode_queries([text for group in texts for text in group])
        return np.split(vectors, np.cumsum([len(group) for group in texts], dtype=int))[:-1]

    def retrieve(
        self,
        releases: Releases,
        questions: Sequence[Question],
        vectors: Sequence[Vectors],
        for_prompt: bool = True,
    ) -> list[Retrieved]:
        """`for_prompt` also fetches the sections, documents and linked passages that a prompt may need."""
        return self.retriever.retrieve(releases, questions, vectors, for_prompt)

    def rerank(self, found: Sequence[Retrieved]) -> list[Retrieved]:
        return self.reranker.rerank(found)

    def search(
        self, releases: Releases, questions: Sequence[Question], for_prompt: bool = True
    ) -> list[Retrieved]:
        """Runs the steps up to the reranker."""
        return self.rerank(self.retrieve(releases, questions, self.encode(questions), for_prompt))

    def prepare(
        self, question: Question, found: Retrieved, max_tokens: int | None, json_schema: str | None = None
    ) -> Prepared:
        """Refuses the question, or chooses its passages and words its prompt."""
        pipeline = self.pipeline.for_collection(found.collection)
        settings, prompts = pipeline.context, self.prompts(found.collection, json_schema)
        selection, ending, signs, coverage_prompt = Selection(), "", None, None
        details: dict[str, Any] = {"confidence": "high", "unsupported": []}
        closest = closest_documents(found, self.pipeline)
        if is_small_talk(question.text) and not json_schema:
            prompt, verdict = prompts.build_small_talk(question, max_tokens), "small talk needs no sources"
        elif is_refused(found, settings):
            prompt, verdict = None, "refused, since no passage is relevant enough"
            details |= Checked("uncovered").details(None) | {"closest": closest}
        else:
            selection, prompt = self._fill(prompts, question, found, max_tokens)
            signs = read_signs(question, found, prompt.candidates, pipeline.prompt.instructions)
            if (weak := is_weak(signs, pipeline)) and prompts.template.doubt:
                selection, prompt = self._fill(prompts, question, found, max_tokens, in_doubt=True)
            if (
                pipeline.checks.coverage
                and not pipeline.llm.is_native
                and not is_always_covered(question, found)
            ):
                coverage_prompt = prompts.build_coverage(question, prompt.candidates)
            verdict = f"by the search alone, the sources {'may not' if weak else 'seem to'} hold the answer"
            details["confidence"] = "low" if weak else "high"
            if signs.missing_rows:
                details["warning"] = "; ".join(filter(None, [found.warning, _ROWS_WARNING]))
            if selection.partial:
                details["warning"] = "; ".join(filter(None, [found.warning, _PARTIAL_WARNING]))
                ending = settings.partial_text if found.query.need == "summary" and not json_schema else ""
        if question.explain:
            text = prompt and self.chat.show(prompt)
            details["explain"] = explain_search(found, selection) | {"verdict": verdict, "prompt": text}
        return Prepared(prompt, details, ending, signs, coverage_prompt, closest)

    def _fill(
        self,
        prompts: PromptBuilder,
        question: Question,
        found: Retrieved,
        max_tokens: int | None,
        in_doubt: bool = False,
    ) -> tuple[Selection, Prompt]:
        settings = self.pipeline.for_collection(found.collection).context
        room = prompts.room_for_passages(question, max_tokens)
        while True:
            selection = select_context(question, found, settings, self.chat.count_tokens, room)
            notes = [prompts.template.doubt] * in_doubt + [prompts.template.partial] * selection.partial
            # The room is an estimate. If it was too high, the weakest claims must go, not the last sources.
            try:
                prompt = prompts.build(question, selection.sources, max_tokens, notes)
                if len(prompt.candidates) == len(selection.sources):
                    return selection, prompt
            except InvalidRequest:
                if len(selection.sent) == 1:
                    raise
            room = room * 9 // 10 - 1

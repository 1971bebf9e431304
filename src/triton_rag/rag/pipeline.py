"""The way from a question to a prompt: encode, retrieve, rerank, prepare.

Triton runs each method in a step of its own. `eval`, the quality gate and `bench` call the same ones.
"""

from collections.abc import Callable, Sequence
from datetime import date
from functools import cached_property, partial
from itertools import islice

import numpy as np
from msgspec.structs import replace

from triton_rag.errors import InvalidRequest
from triton_rag.models.encoder import Encoder, load_encoder
from triton_rag.protocol.options import Effort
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
from triton_rag.rag.model import Candidate, Question, Retrieved
from triton_rag.rag.prepared import Leads, Prepared
from triton_rag.rag.question import rewriting, translating
from triton_rag.rag.question.lists import asked_list
from triton_rag.rag.question.needs import is_small_talk
from triton_rag.rag.question.times import is_trend
from triton_rag.rag.question.understanding import understand
from triton_rag.rag.retrieval.reranking import Reranker
from triton_rag.rag.retrieval.retriever import Releases, Retriever
from triton_rag.rag.sources import closest_documents, explain_search, steps_taken
from triton_rag.rag.steps.listing import why_not_listed, word_listing
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.arrays import Vectors
from triton_rag.text.languages import foreign_language

# Returns the LLM's greedy answer to each prompt.
Generate = Callable[[list[Prompt]], list[str]]

_PARTIAL_WARNING = "answered from parts of a document that is too long for the prompt"
_ROWS_WARNING = "the question may be about more rows of a table than an LLM can be given to count"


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
        # One that comes with further searches has been here before.
        self._translate(questions := [q for q in questions if not q.searches], generate)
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
        texts = [[text for each in q.with_further for text in self._texts(each)] for q in questions]
        vectors = self.encoder.encode_queries([text for group in texts for text in group])
        return np.split(vectors, np.cumsum([len(group) for group in texts], dtype=int))[:-1]

    def _texts(self, question: Question) -> list[str]:
        return understand(question, self.pipeline.retrieval).texts

    def retrieve(
        self,
        releases: Releases,
        questions: Sequence[Question],
        vectors: Sequence[Vectors],
        for_prompt: bool = True,
    ) -> list[Retrieved]:
        """`for_prompt` also fetches the sections, documents and linked passages that a prompt may need."""
        groups, split = [question.with_further for question in questions], list[Vectors]()
        for group, rows in zip(groups, vectors, strict=True):
            split += np.split(rows, np.cumsum([len(self._texts(each)) for each in group[:-1]], dtype=int))
        found = self.retriever.retrieve(
            releases, [each for group in groups for each in group], split, for_prompt
        )
        return _regrouped(found, [len(group) - 1 for group in groups])

    def rerank(self, found: Sequence[Retrieved]) -> list[Retrieved]:
        searches = [search for each in found for search in (each, *each.further)]
        return _regrouped(self.reranker.rerank(searches), [len(each.further) for each in found])

    def search(
        self, releases: Releases, questions: Sequence[Question], for_prompt: bool = True
    ) -> list[Retrieved]:
        """Runs the steps up to the reranker."""
        return self.rerank(self.retrieve(releases, questions, self.encode(questions), for_prompt))

    def effort(self, question: Question, collection: str) -> Effort:
        return question.effort or self.pipeline.for_collection(collection).context.effort

    def prepare(
        self, question: Question, found: Retrieved, max_tokens: int | None, json_schema: str | None = None
    ) -> Prepared:
        """Refuses the question, lists the documents that it asks for, or chooses its passages."""
        pipeline = self.pipeline.for_collection(found.collection)
        prompts, selection = self.prompts(found.collection, json_schema), Selection()
        prepared = Prepared(
            None, {"confidence": "high", "unsupported": []}, steps=steps_taken(question, found)
        )
        prepared.closest = closest_documents(found, self.pipeline)
        asked = asked_list(question.english)
        unlisted = why_not_listed(asked, found.listing, bool(json_schema)) if asked else ""
        if is_small_talk(question.text) and not json_schema:
            prepared.prompt, verdict = (
                prompts.build_small_talk(question, max_tokens),
                "small talk needs no sources",
            )
        elif asked and found.listing and not unlisted:
            is_sure = found.listing.is_whole and not (asked.is_narrowed or asked.is_subject)
            prepared.answered(*word_listing(asked, found.listing), is_sure).sources = found.listing.passages
            verdict = "listed from the index"
        elif is_refused(found, pipeline.context):
            verdict = "refused, since no passage is relevant enough"
            prepared.details |= Checked("uncovered").details(None) | {"closest": prepared.closest}
        else:
            selection, prompt = self._fill(prompts, question, found, max_tokens)
            signs = read_signs(question, found, prompt.candidates, pipeline.prompt.instructions)
            if (weak := is_weak(signs, pipeline)) and prompts.template.doubt:
                selection, prompt = self._fill(prompts, question, found, max_tokens, in_doubt=True)
            self._give_prompt(
                prepared, question, prompts, prompt, signs, not is_always_covered(question, found)
            )
            verdict = f"by the search alone, the sources {'may not' if weak else 'seem to'} hold the answer"
            prepared.details["confidence"] = "low" if weak else "high"
            if selection.partial:
                prepared.details["warning"] = "; ".join(filter(None, [found.warning, _PARTIAL_WARNING]))
                is_summary = found.query.need == "summary" and not json_schema
                prepared.ending = pipeline.context.partial_text if is_summary else ""
        self._note_leads(prepared, question, found, unlisted)
        if question.explain:
            text = prepared.prompt and self.chat.show(prepared.prompt)
            prepared.details["explain"] = explain_search(found, selection) | {
                "verdict": verdict,
                "prompt": text,
            }
        return prepared

    def prepare_from(
        self,
        question: Question,
        first: Prepared,
        source: Candidate,
        max_tokens: int | None,
        schema: str | None,
    ) -> Prepared:
        """Words a prompt whose one source is a query's result, in place of the `first` one."""
        prompts, prepared = self.prompts(source.collection, schema), Prepared(None, closest=first.closest)
        signs = Signs(background=first.signs.background if first.signs else question.text)
        self._give_prompt(
            prepared, question, prompts, prompts.build(question, [source], max_tokens), signs, True
        )
        if prepared.prompt and (explained := first.details.get("explain")):
            text = self.chat.show(prepared.prompt)
            prepared.details["explain"] = explained | {"verdict": "answered by a table query", "prompt": text}
        return prepared

    def _give_prompt(
        self,
        prepared: Prepared,
        question: Question,
        prompts: PromptBuilder,
        prompt: Prompt,
        signs: Signs,
        may_be_uncovered: bool,
    ) -> None:
        prepared.prompt, prepared.sources, prepared.signs = prompt, prompt.candidates, signs
        if may_be_uncovered and self.pipeline.checks.coverage and not self.pipeline.llm.is_native:
            prepared.coverage_prompt = prompts.build_coverage(question, prompt.candidates)

    def _note_leads(self, prepared: Prepared, question: Question, found: Retrieved, unlisted: str) -> None:
        """Notes what further steps can start from, or else why a count or a list stays partial."""
        is_fast = self.effort(question, found.collection) == "fast"
        prepared.with_shortfall(_ROWS_WARNING + ', and the effort "fast" queries no table' * is_fast)
        if unlisted:
            prepared.signs = signs = prepared.signs or Signs()
            signs.missing_rows, signs.shortfall, prepared.coverage_prompt = "needed", unlisted, None
        elif not (
            is_fast or prepared.answer or is_small_talk(question.text) or is_always_covered(question, found)
        ):
            prepared.leads = Leads(
                tables=found.tables,
                earlier=found.query.earlier * found.query.follows_up,
                documents=len({source.document for source in prepared.sources}),
                words_missed=len(found.terms) - sum(len(first.terms) for first in found.candidates[:1]),
                is_trend=found.targets > 1 and is_trend(found.query.text, date.today()),
            )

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


def _regrouped(searches: Sequence[Retrieved], counts: Sequence[int]) -> list[Retrieved]:
    """Puts each question's further searches, of which it has so many, back under its first."""
    rest = iter(searches)
    return [replace(next(rest), further=[*islice(rest, count)]) for count in counts]

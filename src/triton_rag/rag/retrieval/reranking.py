"""Reorders each question's candidates with a cross-encoder."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from triton_rag.models.reranker import CrossEncoder, load_cross_encoder
from triton_rag.rag.context.selection import best_relevance
from triton_rag.rag.model import Question, Retrieved
from triton_rag.rag.question.followups import combine_readings, search_texts
from triton_rag.rag.retrieval.fusion import blend
from triton_rag.settings.pipeline import Pipeline
from triton_rag.text.languages import foreign_language
from triton_rag.types import searchable_text

_PASSAGES_FOR_LANGUAGE = 3
_ALWAYS_RERANKED = 5
_WARM_UP_PAIRS = (128, 64, 32, 20, 16, 12, 8, 5, 1)


class _Task(NamedTuple):
    question: Question
    found: Retrieved
    # How many of the first candidates to rerank.
    depth: int


class Reranker:
    def __init__(self, pipeline: Pipeline, gpu: int | None) -> None:
        self._settings, self._retrieval = pipeline.reranker, pipeline.retrieval
        self._min_relevance = pipeline.context.min_relevance
        self._model = load_cross_encoder(self._settings, gpu) if self._settings.enabled else None

    def warm_up(self) -> None:
        """CUDA loads each kernel on first use, and chooses among them by the batch's size."""
        if self._model and self._settings.gpus:
            for count in _WARM_UP_PAIRS:
                self._model.score([("warm-up", "word " * 120)] * count)

    def rerank(self, questions: Sequence[Question], retrieved: Sequence[Retrieved]) -> list[Retrieved]:
        if self._model is None:
            return list(retrieved)
        found = [self._check_language(*both) for both in zip(questions, retrieved, strict=True)]
        tasks = [_Task(*both, self._contenders(both[1])) for both in zip(questions, found, strict=True)]
        results = self._score(self._model, tasks)
        # No question is refused while one of its candidates is unread.
        retries = {
            position: task._replace(depth=self._settings.candidates)
            for position, (task, result) in enumerate(zip(tasks, results, strict=True))
            if task.depth < min(self._settings.candidates, len(result.candidates))
            and (best := best_relevance(result)) is not None
            and best < self._min_relevance
        }
        for position, result in zip(retries, self._score(self._model, list(retries.values())), strict=True):
            results[position] = result
        return results

    def _score(self, model: CrossEncoder, tasks: list[_Task]) -> list[Retrieved]:
        """Scores the pairs of all questions together, so that batches are full and little is padded."""
        pairs = [self._pairs(task) for task in tasks]
        distinct = list(dict.fromkeys(pair for table in pairs for row in table for pair in row))
        logits = dict(zip(distinct, model.score(distinct).tolist(), strict=True))
        results = []
        for (question, result, _), table in zip(tasks, pairs, strict=True):
            if table:
                relevances = combine_readings(question, [[logits[pair] for pair in row] for row in table])
                result = replace(
                    result, candidates=blend(result.candidates, relevances, self._settings.weight)
                )
            results.append(result)
        return results

    def _pairs(self, task: _Task) -> list[list[tuple[str, str]]]:
        """A row for each candidate to rerank, with a pair for each of the question's search texts."""
        if task.found.warning:
            return []
        texts = search_texts(task.question, self._retrieval)
        passages = [candidate.passage for candidate in task.found.candidates[: task.depth]]
        return [[(text, searchable_text(p.title, p.heading, p.text)) for text in texts] for p in passages]

    def _contenders(self, found: Retrieved) -> int:
        """How many to rerank at first. Where keywords and vectors agree on a leader, that is few."""
        first, weight = found.candidates[: self._settings.candidates], self._settings.weight
        if not (self._retrieval.hybrid and 0 < self._retrieval.keyword_weight < 1):
            return len(first)
        gaps = (first[0].score - candidate.score for candidate in first)
        # The second test keeps every candidate that the reranker's part of the score could lift to the top.
        close = sum(gap <= self._settings.score_gap or (1 - weight) * gap <= weight for gap in gaps)
        return min(len(first), max(close, _ALWAYS_RERANKED))

    def _check_language(self, question: Question, result: Retrieved) -> Retrieved:
        """A model's scores for a language that it cannot read would reorder and refuse at random."""
        if not (known := self._settings.languages):
            return result
        passages = " ".join(c.passage.text for c in result.candidates[:_PASSAGES_FOR_LANGUAGE])
        language = foreign_language(question.text, known) or foreign_language(passages, known)
        if not language:
            return result
        warning = (
            f"not reranked: the text is in {language!r}, and the reranker reads {', '.join(known)}; "
            "use the multilingual pipeline, or correct reranker.languages"
        )
        return replace(result, warning=warning)

"""Reorders each question's candidates with a cross-encoder."""

from collections.abc import Sequence

from msgspec.structs import replace

from triton_rag.index.model import searchable_text
from triton_rag.models.reranker import load_cross_encoder
from triton_rag.retrieval.followups import combine_readings, search_texts
from triton_rag.retrieval.fusion import blend
from triton_rag.retrieval.languages import foreign_language
from triton_rag.retrieval.model import Candidate, Question, Retrieved
from triton_rag.settings.pipeline import Pipeline

_PASSAGES_FOR_LANGUAGE = 3
_ALWAYS_RERANKED = 5
_WARM_UP_PAIRS = (128, 64, 32, 20, 16, 12, 8, 5, 1)


class Reranker:
    def __init__(self, pipeline: Pipeline, gpu: int | None) -> None:
        self._settings, self._retrieval = pipeline.reranker, pipeline.retrieval
        self._model = load_cross_encoder(self._settings, gpu) if self._settings.enabled else None

    def warm_up(self) -> None:
        """CUDA loads each kernel on first use, and chooses among them by the batch's size."""
        if self._model and self._settings.gpus:
            for count in _WARM_UP_PAIRS:
                self._model.score([("warm-up", "word " * 120)] * count)

    def rerank(self, questions: Sequence[Question], retrieved: Sequence[Retrieved]) -> list[Retrieved]:
        """Scores the pairs of all questions together, so that batches are full and little is padded."""
        if self._model is None:
            return list(retrieved)
        results = [self._check_language(*both) for both in zip(questions, retrieved, strict=True)]
        pairs = [self._pairs(*both) for both in zip(questions, results, strict=True)]
        distinct = list(dict.fromkeys(pair for table in pairs for row in table for pair in row))
        logits = dict(zip(distinct, self._model.score(distinct).tolist(), strict=True))
        for position, (question, result, table) in enumerate(zip(questions, results, pairs, strict=True)):
            if table:
                relevances = combine_readings(question, [[logits[pair] for pair in row] for row in table])
                candidates = blend(result.candidates, relevances, self._settings.weight)
                results[position] = replace(result, candidates=candidates)
        return results

    def _pairs(self, question: Question, result: Retrieved) -> list[list[tuple[str, str]]]:
        """A row for each candidate to rerank, with a pair for each of the question's search texts."""
        if result.warning:
            return []
        texts = search_texts(question, self._retrieval)
        passages = [candidate.passage for candidate in self._contenders(result.candidates)]
        return [[(text, searchable_text(p.title, p.heading, p.text)) for text in texts] for p in passages]

    def _contenders(self, candidates: list[Candidate]) -> list[Candidate]:
        """Where keywords and vectors agree on a leader, those far behind it cannot win."""
        first = candidates[: self._settings.candidates]
        if not (self._retrieval.hybrid and 0 < self._retrieval.keyword_weight < 1):
            return first
        close = sum(first[0].score - each.score <= self._settings.score_gap for each in first)
        return first[: max(close, _ALWAYS_RERANKED)]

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

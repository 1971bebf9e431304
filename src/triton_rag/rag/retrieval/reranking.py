"""Reorders each question's candidates with a cross-encoder."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from triton_rag.models.reranker import CrossEncoder, load_cross_encoder
from triton_rag.rag.model import PASSED_OVER, Candidate, Retrieved
from triton_rag.rag.retrieval.following import (
    RELATED,
    Logits,
    changes_subject,
    combine_logits,
    is_old_subject,
)
from triton_rag.rag.retrieval.fusion import blend
from triton_rag.rag.retrieval.languages import unrankable
from triton_rag.rag.retrieval.versions import current_first
from triton_rag.settings.pipeline import Pipeline

_ALWAYS_RERANKED = 5
# Every size of batch, up to the largest.
_WARM_UP_PAIRS = range(130, 0, -1)

_Logits = dict[tuple[str, str], float]


class _Task(NamedTuple):
    found: Retrieved
    # How many of the first candidates to rerank, besides those in the chosen documents.
    depth: int

    @property
    def listed(self) -> list[tuple[Candidate, list[str]]]:
        """Each candidate to rerank, with the question's texts for it."""
        found = self.found
        aimed = [c for c in found.candidates if c.target not in (None, PASSED_OVER)]
        others = [c for c in found.candidates if c.target is None][: self.depth]
        others += [c for c in found.candidates if c.target == PASSED_OVER][:_ALWAYS_RERANKED]
        texts, within = found.query.texts, (found.within or found.query).texts
        everyone = [] if found.warning else [*aimed, *others, *found.linked]
        return [(c, texts if c.target is None else within) for c in everyone]


class Reranker:
    def __init__(self, pipeline: Pipeline, gpu: int | None) -> None:
        self._pipeline, self._settings, self._retrieval = pipeline, pipeline.reranker, pipeline.retrieval
        self._model = load_cross_encoder(self._settings, gpu) if self._settings.enabled else None

    def warm_up(self) -> None:
        """CUDA loads each kernel on first use, and chooses among them by the batch's size."""
        if self._model and self._settings.gpus:
            for count in _WARM_UP_PAIRS:
                self._model.score([("warm-up", "word " * 120)] * count)

    def rerank(self, retrieved: Sequence[Retrieved]) -> list[Retrieved]:
        if self._model is None:
            return [self._reordered(found, []) for found in retrieved]
        logits: _Logits = {}
        warned = [
            replace(each, warning=each.warning or unrankable(each, self._settings)) for each in retrieved
        ]
        tasks = [_Task(found, self._contenders(found)) for found in warned]
        _score(self._model, tasks, logits)
        # While the best passage leaves doubt, no candidate stays unread.
        deeper = {
            position: task._replace(depth=self._settings.candidates)
            for position, task in enumerate(tasks)
            if task.depth < self._settings.candidates and self._in_doubt(task, logits)
        }
        _score(self._model, list(deeper.values()), logits)
        tasks = [deeper.get(position, task) for position, task in enumerate(tasks)]
        return [self._reordered(task.found, _table(task, logits)) for task in tasks]

    def _in_doubt(self, task: _Task, logits: _Logits) -> bool:
        context = self._pipeline.for_collection(task.found.collection).context
        enough = max(RELATED, RELATED if context.min_relevance is None else context.min_relevance)
        return max((row[0] for _, row in _table(task, logits)), default=enough) < enough

    def _reordered(self, found: Retrieved, table: list[tuple[Candidate, Logits]]) -> Retrieved:
        query = found.within or found.query
        if query.earlier and query.follows_up and table and changes_subject(found.terms, table):
            query, found = (
                replace(query, follows_up=False),
                replace(found, query=replace(found.query, follows_up=False)),
            )
        combined = combine_logits(query, [row for _, row in table])
        relevances = {c.row: relevance for (c, _), relevance in zip(table, combined, strict=True)}
        old = {c.row for c, row in table if is_old_subject(c, query, row)}
        candidates, linked = (
            [replace(c, relevance=relevances.get(c.row)) for c in each if c.row not in old]
            for each in (found.candidates, found.linked)
        )
        ranked = current_first(blend(candidates, self._settings.weight))
        return replace(found, candidates=ranked, linked=linked if ranked else [])

    def _contenders(self, found: Retrieved) -> int:
        """Returns how many to rerank at first. Where keywords and vectors agree on a leader, that is few."""
        if found.within:
            return min(2 * _ALWAYS_RERANKED, self._settings.candidates)
        first, weight = found.candidates[: self._settings.candidates], self._settings.weight
        if not (self._retrieval.hybrid and 0 < self._retrieval.keyword_weight < 1):
            return len(first)
        gaps = (first[0].score - candidate.score for candidate in first)
        # The second test keeps every candidate that the reranker's part of the score could lift to the top.
        close = sum(gap <= self._settings.score_gap or (1 - weight) * gap <= weight for gap in gaps)
        return min(len(first), max(close, _ALWAYS_RERANKED))


def _score(model: CrossEncoder, tasks: list[_Task], logits: _Logits) -> None:
    """Adds the missing pairs of all questions together, so that batches are full and little is padded."""
    listed = (each for task in tasks for each in task.listed)
    pairs = ((text, form) for candidate, texts in listed for text in texts for form in _forms(candidate))
    missing = [pair for pair in dict.fromkeys(pairs) if pair not in logits]
    logits.update(zip(missing, model.score(missing).tolist(), strict=True))


def _table(task: _Task, logits: _Logits) -> list[tuple[Candidate, Logits]]:
    return [
        (c, [max(logits[text, form] for form in _forms(c)) for text in texts]) for c, texts in task.listed
    ]


def _forms(candidate: Candidate) -> list[str]:
    return [candidate.searchable, *filter(None, [candidate.row_sentence])]

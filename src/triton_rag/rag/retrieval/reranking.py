"""Reorders each question's candidates with a cross-encoder."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from triton_rag.models.reranker import CrossEncoder, load_cross_encoder
from triton_rag.rag.model import Candidate, Query, Retrieved
from triton_rag.rag.retrieval.fusion import blend
from triton_rag.settings.pipeline import Pipeline
from triton_rag.text.languages import foreign_language

_PASSAGES_FOR_LANGUAGE = 10
_ALWAYS_RERANKED = 5
# A passage with this logit has nothing to do with the question. Each logit above it allows `_LIFT` more.
_UNRELATED = -9.0
_LIFT = 0.5
# One with this logit is at least on the subject.
_RELATED = -2.0
# Every size of batch, up to the largest.
_WARM_UP_PAIRS = range(130, 0, -1)

_Logits = dict[tuple[str, str], float]


class _Task(NamedTuple):
    found: Retrieved
    # How many of the first candidates to rerank.
    depth: int

    @property
    def candidates(self) -> list[Candidate]:
        return [] if self.found.warning else [*self.found.candidates[: self.depth], *self.found.linked]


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
            return list(retrieved)
        logits: _Logits = {}
        tasks = [_Task(found, self._contenders(found)) for found in map(self._check_language, retrieved)]
        _score(self._model, tasks, logits)
        # While the best passage leaves doubt, no candidate stays unread.
        deeper = {
            position: task._replace(depth=self._settings.candidates)
            for position, task in enumerate(tasks)
            if task.depth < self._settings.candidates and self._in_doubt(task, logits)
        }
        _score(self._model, list(deeper.values()), logits)
        tasks = [deeper.get(position, task) for position, task in enumerate(tasks)]
        return [self._reordered(task, logits) for task in tasks]

    def _in_doubt(self, task: _Task, logits: _Logits) -> bool:
        context = self._pipeline.for_collection(task.found.collection).context
        enough = max(_RELATED, _RELATED if context.min_relevance is None else context.min_relevance)
        return max(_relevances(task, logits), default=enough) < enough

    def _reordered(self, task: _Task, logits: _Logits) -> Retrieved:
        found = task.found
        if not (relevances := _relevances(task, logits)):
            return found
        split = len(relevances) - len(found.linked)
        ranked = blend(found.candidates, relevances[:split], self._settings.weight) if split else []
        linked = [replace(c, relevance=r) for c, r in zip(found.linked, relevances[split:], strict=True)]
        old = {c.row for c in task.candidates if _is_old_subject(c, found.query, logits)}
        ranked, linked = ([c for c in each if c.row not in old] for each in (ranked, linked))
        return replace(found, candidates=ranked, linked=linked if ranked else [])

    def _contenders(self, found: Retrieved) -> int:
        """Returns how many to rerank at first. Where keywords and vectors agree on a leader, that is few."""
        first, weight = found.candidates[: self._settings.candidates], self._settings.weight
        if not (self._retrieval.hybrid and 0 < self._retrieval.keyword_weight < 1):
            return len(first)
        gaps = (first[0].score - candidate.score for candidate in first)
        # The second test keeps every candidate that the reranker's part of the score could lift to the top.
        close = sum(gap <= self._settings.score_gap or (1 - weight) * gap <= weight for gap in gaps)
        return min(len(first), max(close, _ALWAYS_RERANKED))

    def _check_language(self, found: Retrieved) -> Retrieved:
        """A model's scores for a language that it cannot read would reorder and refuse at random."""
        if not (known := self._settings.languages):
            return found
        language = foreign_language(found.query.text, known)
        if not language:
            # One passage that the model can read is enough, so that a foreign file does not turn it off.
            for candidate in found.candidates[:_PASSAGES_FOR_LANGUAGE]:
                if not (language := foreign_language(candidate.passage.text, known)):
                    break
        if not language:
            return found
        warning = (
            f"not reranked: the text is in {language!r}, and the reranker reads {', '.join(known)}; "
            "use the multilingual pipeline, or correct reranker.languages"
        )
        return replace(found, warning=warning)


def _score(model: CrossEncoder, tasks: list[_Task], logits: _Logits) -> None:
    """Adds the missing pairs of all questions together, so that batches are full and little is padded."""
    pairs = (
        (text, c.searchable) for task in tasks for c in task.candidates for text in task.found.query.texts
    )
    missing = [pair for pair in dict.fromkeys(pairs) if pair not in logits]
    logits.update(zip(missing, model.score(missing).tolist(), strict=True))


def _relevances(task: _Task, logits: _Logits) -> list[float]:
    query = task.found.query
    table = [[logits[text, candidate.searchable] for text in query.texts] for candidate in task.candidates]
    return combine_logits(query, table) if table else []


def _is_old_subject(candidate: Candidate, query: Query, logits: _Logits) -> bool:
    """Whether the passage answers the earlier turns, and has nothing to do with the new question."""
    if not query.earlier or query.follows_up or candidate.terms:
        return False
    alone, after_earlier, *rewritten = (logits[text, candidate.searchable] for text in query.texts)
    return max([alone, *rewritten]) < _UNRELATED and after_earlier > _RELATED


def combine_logits(query: Query, table: Sequence[Sequence[float]]) -> list[float]:
    """Returns one relevance for each passage, from its row of logits against each of the query's texts."""
    asked = [row[: len(row) - len(query.rewrites)] for row in table]
    means = [fmean(row) for row in asked]
    if query.follows_up:
        # The right passage suits both texts. Neither is a proper question, though, so both score low:
        # the better of the leader's two logits sets the level, so that good follow-ups are not refused.
        lift = max(asked[means.index(max(means))]) - max(means)
        relevances = [mean + lift for mean in means]
    else:
        # This may be a change of subject, so the earlier turns only lift a passage that suits the question.
        relevances = [
            row[0] + max(0, min(mean - row[0], (row[0] - _UNRELATED) * _LIFT))
            for row, mean in zip(asked, means, strict=True)
        ]
    return [max([own, *row[len(asked[0]) :]]) for own, row in zip(relevances, table, strict=True)]

"""Finds each question's candidates with FAISS and BM25, and fetches what else its prompt may need."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from triton_rag.models.encoder import Encoder, load_encoder
from triton_rag.rag.model import Query, Question, Retrieved
from triton_rag.rag.question.times import read_time
from triton_rag.rag.question.understanding import understand
from triton_rag.rag.retrieval import abbreviations, spelling
from triton_rag.rag.retrieval.aiming import aim
from triton_rag.rag.retrieval.focusing import LEAST_SPREAD, focus
from triton_rag.rag.retrieval.following import follows_up, without_old_subject
from triton_rag.rag.retrieval.fusion import best_hits, fuse, rescale
from triton_rag.rag.retrieval.languages import unsearchable
from triton_rag.rag.retrieval.reach import Reach
from triton_rag.rag.retrieval.table_rows import note_table_rows
from triton_rag.rag.retrieval.versions import note_versions
from triton_rag.rag.retrieval.wholes import find_listing, leading_tables
from triton_rag.rag.retrieval.widening import note_terms, widen
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.arrays import Vectors

if TYPE_CHECKING:
    from triton_rag.search.release import Release

# From a collection's name to its release.
Releases = Callable[[str | None], "Release"]

# Hits taken from each index. It is fixed, so that asking for more passages does not reorder the first.
_DEPTH = 100
_LEAST_CANDIDATES = 10
# A prompt chooses among this many, since one that was not reranked may still share the best one's document.
PROMPT_CANDIDATES = 50
# The question's wording is compared with this many, however many the request asks for.
_CANDIDATES_FOR_WORDING = 20


class _Task(NamedTuple):
    question: Question
    query: Query
    # A row for each of the query's texts.
    vectors: Vectors
    for_prompt: bool


class Retriever:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._settings = pipeline, pipeline.retrieval

    @cached_property
    def encoder(self) -> Encoder:
        """Embeds the few questions whose wording changes here. On the CPU, it needs no room on a GPU."""
        return load_encoder(self._pipeline.encoder.model_copy(update={"gpus": ()}))

    def retrieve(
        self, releases: Releases, questions: Sequence[Question], vectors: Sequence[Vectors], for_prompt: bool
    ) -> list[Retrieved]:
        """`vectors[i]` has a row for each text of the question's query, and may be padded with more."""
        # Questions with the same collection, filter, groups and depth share one FAISS search.
        batches: defaultdict[bytes, dict[int, _Task]] = defaultdict(dict)
        for position, (question, rows) in enumerate(zip(questions, vectors, strict=True)):
            query = understand(question, self._settings)
            scope = [question.asked_collections, question.filter, question.groups, self._depth(question)]
            batches[msgspec.json.encode(scope, order="sorted")][position] = _Task(
                question, query, rows[: len(query.texts)], for_prompt
            )

        results: dict[int, Retrieved] = {}
        for batch in batches.values():
            tasks = list(batch.values())
            first = tasks[0].question
            reach = Reach(
                [releases(name) for name in first.asked_collections], first, self.encoder.calibration
            )
            pipeline = self._pipeline.for_collection(reach.collections[0])
            for position, task, found in zip(batch, tasks, self._search(reach, tasks), strict=True):
                results[position] = self._follow_through(task, found, reach, pipeline)
        return [results[position] for position in range(len(questions))]

    def _follow_through(self, task: _Task, found: Retrieved, reach: Reach, pipeline: Pipeline) -> Retrieved:
        """Searches again where the first results call for it, and fetches what else is needed."""
        if warning := unsearchable(found, pipeline.reranker):
            if not task.question.translation:
                return replace(found, candidates=[], warning=warning)
            question = replace(task.question, text=task.question.translation)
            task = self._reworded(task._replace(question=question), understand(question, self._settings))
            [found] = self._search(reach, [task])
        if (query := self._clarified(found, reach)).changes:
            task = self._reworded(task, query)
            [found] = self._search(reach, [task])
        if chosen := aim(task.question, found.query, found.candidates, reach, date.today()):
            within = self._reworded(task, chosen.within)
            focus(found, chosen, reach, lambda narrow, count: next(self._search(narrow, [within], count)))
        note_terms(found, reach)
        if task.for_prompt:
            widen(found, task.question.text, task.vectors[0], reach, pipeline)
            if (task.question.effort or pipeline.context.effort) != "fast":
                found.listing = find_listing(task.question, reach)
        time = chosen.time if chosen else read_time(found.query.text, date.today())
        note_versions(found, task.vectors[0], reach, time)
        if task.for_prompt:
            found.tables = leading_tables(found, reach)
        return found

    def _reworded(self, task: _Task, query: Query) -> _Task:
        same = query.texts == task.query.texts
        return task._replace(
            query=query, vectors=task.vectors if same else self.encoder.encode_queries(query.texts)
        )

    def _wanted(self, question: Question, collection: str = "", for_prompt: bool = False) -> int:
        reranker, context = self._pipeline.reranker, self._pipeline.for_collection(collection).context
        # Twice the context, since some candidates may prove to be duplicates.
        least = max(
            reranker.candidates if reranker.enabled else _LEAST_CANDIDATES, 2 * (context.max_passages or 0)
        )
        return max(question.max_passages or 0, least, PROMPT_CANDIDATES if for_prompt else 0)

    def _depth(self, question: Question) -> int:
        return max(_DEPTH, self._wanted(question))

    def _search(self, reach: Reach, tasks: list[_Task], at_least: int = 0) -> Iterator[Retrieved]:
        depth = self._depth(tasks[0].question)
        keyword_weight = self._settings.keyword_weight if self._settings.hybrid else 0.0
        by_keywords = reach.by_keywords_of_each(
            [text for task in tasks for text in task.query.texts if keyword_weight], depth
        )
        by_vectors = iter(reach.by_vectors(np.concatenate([task.vectors for task in tasks]), depth))
        for question, query, vectors, for_prompt in tasks:
            scores, similarities = [], []
            for _ in query.texts:
                nearest = next(by_vectors)
                similarities.append(nearest[0].score if nearest else 0.0)
                # Among a few passages, the worst may be as good as the best.
                is_few = reach.is_narrowed and nearest
                floor = min(nearest[-1].score, nearest[0].score - LEAST_SPREAD) if is_few else None
                rankings = [(1 - keyword_weight, rescale(nearest, floor))]
                if keyword_weight:
                    hits = next(by_keywords)
                    # A short list holds every match, so the passages below it truly score 0.
                    rankings.append((keyword_weight, rescale(hits, 0.0 if len(hits) < depth else None)))
                scores.append(fuse(rankings))
            if query.earlier and not reach.is_narrowed:
                follows = follows_up(query.text, vectors[0], similarities[0], scores, reach)
                query = replace(query, follows_up=follows)
            if query.earlier and not query.follows_up:
                scores[1] = without_old_subject(*scores[:2])
                del similarities[1]
            mean = fuse((1 / len(scores), each.items()) for each in scores)
            wanted = max(self._wanted(question, reach.collections[0], for_prompt), at_least)
            candidates = reach.read(best_hits(mean, wanted))
            note_table_rows(candidates, query.text, reach)
            yield Retrieved(
                collection=reach.collections[0],
                release=reach.release_id,
                candidates=candidates,
                query=query,
                similarity=max(similarities),
            )

    def _clarified(self, found: Retrieved, reach: Reach) -> Query:
        """Returns the query with its typos corrected, and each abbreviation followed by its meaning."""
        text, candidates = found.query.text, found.candidates[:_CANDIDATES_FOR_WORDING]
        settings = filter(None, map(self._pipeline.collections.get, reversed(reach.collections)))
        glossary = {term: meaning for each in settings for term, meaning in each.glossary.items()}
        meanings = abbreviations.from_glossary(text, glossary)
        if self._settings.abbreviations:
            meanings = abbreviations.from_documents(text, candidates, reach, self._is_common_word) | meanings
        changes = {words: f"{words} ({meaning})" for words, meaning in meanings.items()}
        if self._settings.spelling:
            seen = " ".join(candidate.searchable for candidate in candidates).lower()
            changes = spelling.corrections(text, seen, reach, self._is_common_word) | changes
        if changes:
            any_of = "|".join(map(re.escape, sorted(changes, key=len, reverse=True)))
            text = re.sub(rf"(?<!\w)(?:{any_of})(?!\w)", lambda match: changes[match[0]], text)
        return replace(found.query, text=text, changes=changes)

    def _is_common_word(self, word: str) -> bool:
        """The encoder's vocabulary serves as a dictionary: it has a token for each common word."""
        # In a byte-pair vocabulary, that token includes the space before the word.
        forms = (self.encoder.tokenizer.encode(form, add_special_tokens=False) for form in (word, f" {word}"))
        return any(len(form) == 1 for form in forms)

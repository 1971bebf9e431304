"""An open release, with the uploads. It holds its files, so it keeps working after their folders are gone."""

import heapq
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, chain, groupby, repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from triton_rag.search.cards import Card
from triton_rag.search.filters import parse_filter
from triton_rag.search.keywords import KeywordIndex
from triton_rag.search.open_segment import SegmentView
from triton_rag.search.tables.model import TableRef
from triton_rag.store.arrays import Vectors
from triton_rag.store.manifest import Manifest
from triton_rag.store.outline import Outline
from triton_rag.text.periods import Period
from triton_rag.types import Hit, Passage


class Release:
    """Safe to use from several threads. Rows run through all segments, and a deleted one is never found."""

    def __init__(
        self, manifest: Manifest, views: Sequence[SegmentView], keywords: KeywordIndex, home: Path | None
    ) -> None:
        self.manifest, self.id, self.collection = manifest, manifest.id, manifest.collection
        self._views, self._keywords, self.home = views, keywords, home
        self._starts = [0, *accumulate(len(view.segment.vectors) for view in views)]
        stores, deleted = [view.segment.store for view in views], [view.deleted for view in views]
        self.outline = Outline(stores, self._starts, deleted)
        self.rows = self._starts[-1]
        self._any_deleted = any(deleted)

    def allowed_rows(
        self, filter: dict[str, Any], groups: Collection[str] | None
    ) -> NDArray[np.bool_] | None:
        """None is every row. `groups=None` skips permissions, and is only for evaluation."""
        conditions = parse_filter(filter)
        masks = [view.visibility.allowed_rows(conditions, groups) for view in self._views]
        if all(mask is None for mask in masks):
            return None
        if len(masks) == 1:
            return masks[0]
        rows = np.ones(self.rows, np.bool_)
        for mask, start in zip(masks, self._starts, strict=False):
            if mask is not None:
                rows[start : start + len(mask)] = mask
        return rows

    def search_vectors(self, vectors: Vectors, k: int, allowed: NDArray[np.bool_] | None) -> list[list[Hit]]:
        """For each query, best first: k allowed rows, or all of them if there are fewer."""
        allowed = self._or_undeleted(allowed)
        found = []
        for view, start, stop in zip(self._views, self._starts, self._starts[1:], strict=False):
            mask = None if allowed is None or allowed[start:stop].all() else allowed[start:stop]
            results = view.segment.search.search(vectors, k, mask)
            found.append([[Hit(start + row, score) for row, score in hits] for hits in results])
        merged = (chain.from_iterable(results[query] for results in found) for query in range(len(vectors)))
        return [sorted(hits, key=lambda hit: -hit.score)[:k] for hits in merged]

    def search_keywords(
        self, text: str, k: int, allowed: NDArray[np.bool_] | None, max_matches: int | None = None
    ) -> list[Hit]:
        return self._keywords.search(text, k, self._or_undeleted(allowed), max_matches)

    def search_similar_words(
        self, word: str, edits: int, k: int, allowed: NDArray[np.bool_] | None
    ) -> list[Hit]:
        return self._keywords.search_similar(word, edits, k, self._or_undeleted(allowed))

    def possible_mentions(
        self, forms: Sequence[str], allowed: NDArray[np.bool_] | None
    ) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """Returns the rows in which one of these phrases may start, and a number for each row's document."""
        firsts = [np.diff(view.segment.fields.owners, prepend=-1) != 0 for view in self._views]
        documents = np.cumsum(np.concatenate([[], *firsts]), dtype=np.int64)
        # A quoted e-mail that a search would skip is a mention too, so whole documents are within reach.
        within = np.zeros(self.rows + 1, np.bool_)
        within[documents if (allowed := self._or_undeleted(allowed)) is None else documents[allowed]] = True
        rows = np.flatnonzero(self._keywords.may_start(forms, within[documents]))
        return rows, documents[rows]

    def terms(self, text: str) -> list[str]:
        """Returns the stems by which the keyword index knows this text."""
        return self._keywords.terms(text)

    def terms_held(self, rows: Sequence[int], terms: Sequence[str]) -> list[list[str]]:
        return self._keywords.terms_held(rows, terms)

    def vectors(self, rows: Sequence[int]) -> Vectors:
        wanted = np.asarray(rows, np.int64)
        positions = np.searchsorted(self._starts, wanted, "right") - 1
        vectors = np.empty((len(wanted), self.manifest.encoder.dimensions), np.float32)
        for position in set(positions.tolist()):
            here = positions == position
            vectors[here] = self._views[position].segment.vectors[wanted[here] - self._starts[position]]
        return vectors

    def passages(self, rows: Iterable[int]) -> list[Passage]:
        runs = groupby(map(int, rows), self.outline.locate)
        return [each for (store, start), run in runs for each in store.passages([row - start for row in run])]

    def card(self, rows: range) -> Card:
        """Returns the card of the document that has these rows."""
        position = bisect_right(self._starts, rows.start) - 1
        start = self._starts[position]
        return self._views[position].segment.shelf.card(range(rows.start - start, rows.stop - start))

    def tables(self, row: int) -> list[TableRef]:
        """Returns the tables of the row's document. The one that the passage is from comes first."""
        position = bisect_right(self._starts, row) - 1
        found = self._views[position].segment.store.query(
            "SELECT data.file, tables, id, start, stop FROM passages "
            "CROSS JOIN data USING (document) CROSS JOIN documents ON number = document WHERE row = ?",
            [row - self._starts[position]],
        )
        if not found:
            return []
        [(file, tables, doc_id, start, stop)] = found
        place = {"collection": self.collection, "segment": self.manifest.segments[position].path}
        listed = [each | place | {"doc_id": doc_id, "file": file} for each in msgspec.json.decode(tables)]
        refs = msgspec.convert(listed, list[TableRef])
        return sorted(refs, key=lambda ref: min(0, max(start, ref.start) - min(stop, ref.end)))

    def tables_with(self, word_start: str, allowed: NDArray[np.bool_] | None) -> list[int]:
        """Returns the first row of each allowed document with a table whose description has the word."""
        allowed = self._or_undeleted(allowed)
        segments = zip(self._views, self._starts, strict=False)
        rows = (
            start + row for view, start in segments for row in view.segment.tables.holders.get(word_start, ())
        )
        return [row for row in rows if allowed is None or allowed[row]]

    def series(
        self, key: str, allowed: NDArray[np.bool_] | None, periods: Sequence[Period] = ()
    ) -> Iterator[int]:
        """Yields the first row of each allowed document of a series, or of these periods, newest first."""
        allowed = self._or_undeleted(allowed)
        lists = (
            zip(view.segment.shelf.members(key), repeat(start))
            for view, start in zip(self._views, self._starts, strict=False)
        )
        for member, start in heapq.merge(*lists, key=lambda each: each[0].age(), reverse=True):
            is_timely = not periods or (member.period and any(map(member.period.overlaps, periods)))
            if is_timely and (allowed is None or allowed[start + member.row]):
                yield start + member.row

    def _or_undeleted(self, allowed: NDArray[np.bool_] | None) -> NDArray[np.bool_] | None:
        return self.allowed_rows({}, None) if allowed is None and self._any_deleted else allowed

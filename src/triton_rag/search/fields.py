"""Finds documents by metadata and by permission."""

from collections.abc import Collection, Iterable, Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from triton_rag.documents.groups import AND, entries_held
from triton_rag.search.dates import parse_moment
from triton_rag.search.filters import OPERATORS, NoneOf, OneOf, Range, Term, as_term
from triton_rag.search.repeats import Repeats, write_repeats
from triton_rag.store.draft import SegmentDraft
from triton_rag.store.permissions import label_of
from triton_rag.store.postings import Postings, write_postings
from triton_rag.store.tables import Store

# No filter can spell these kinds.
_GROUP = "group"
_UNLABELLED = Term("unlabelled", "")


def write_fields(draft: SegmentDraft) -> None:
    write_postings(draft, _postings(draft.metadata_runs()))
    write_repeats(draft)


class Fields:
    """A segment's index of metadata. The masks that it returns have one entry for each document."""

    def __init__(self, store: Store, documents: int) -> None:
        self._documents, self._postings, self._repeats = documents, Postings(store), Repeats(store.folder)
        self.owners = self._postings.owners
        self._joint = self._postings.containing("", _GROUP, AND)

    def everything(self) -> NDArray[np.bool_]:
        return np.ones(self._documents, np.bool_)

    def matching(self, condition: OneOf | NoneOf | Range) -> NDArray[np.bool_]:
        if isinstance(condition, NoneOf):
            return ~self.matching(condition.excluded)
        if isinstance(condition, OneOf):
            slices = self._postings.equal((condition.key, *term) for term in condition.terms)
        else:
            bounds = [(OPERATORS[operator], value) for operator, value in condition.bounds]
            slices = self._postings.between(condition.key, condition.kind, bounds)
        if not condition.moments:
            return self._mask(slices)
        # Dates sort as text, except on the days around those in the condition. There, each is judged alone.
        chosen = np.zeros(len(self._postings.documents), np.bool_)
        for first, stop in slices:
            chosen[first:stop] = True
        for day in {day for moment in condition.moments for day in moment.nearby_days()}:
            for text, first, stop in self._postings.starting_with(condition.key, day):
                if moment := parse_moment(text):
                    chosen[first:stop] = condition.admits(text, moment)
        mask = np.zeros(self._documents, np.bool_)
        mask[self._postings.documents[chosen]] = True
        return mask

    def labelled(self, groups: Collection[str], *, or_unlabelled: bool) -> NDArray[np.bool_]:
        terms = [Term(_GROUP, group) for group in entries_held(groups, self._joint) if as_term(group)]
        return self._mask(self._postings.equal(("", *term) for term in terms + [_UNLABELLED] * or_unlabelled))

    def to_rows(self, documents: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
        """The rows to search in these documents, without repeated quotations. None is every row."""
        repeated = self._repeats.rows(documents)
        if documents.all() and not len(repeated):
            return None
        rows = documents.take(self.owners)
        rows[repeated] = False
        rows.flags.writeable = False  # Callers share it.
        return rows

    def _mask(self, slices: Iterable[tuple[int, int]]) -> NDArray[np.bool_]:
        mask = np.zeros(self._documents, np.bool_)
        for first, stop in slices:
            mask[self._postings.documents[first:stop]] = True
        return mask


def _postings(runs: Iterable[tuple[bytes, int, int]]) -> Iterator[tuple[str, str, str | float, int, int]]:
    for encoded, first, count in runs:
        metadata = msgspec.json.decode(encoded)
        for key, value in metadata.items():
            for item in value if isinstance(value, list) else [value]:
                if term := as_term(item):
                    yield key, *term, first, count
        label = label_of(metadata)
        for term in [_UNLABELLED] if label is None else [Term(_GROUP, group) for group in label]:
            yield "", *term, first, count

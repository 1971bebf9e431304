"""A segment that is checked and ready to search. Every release that lists it shares this one copy."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from triton_rag.search.approximate import read_index
from triton_rag.search.fields import Fields
from triton_rag.search.gpu import search_on_gpu
from triton_rag.search.shelf import Shelf
from triton_rag.search.tables.finder import TableFinder
from triton_rag.search.vectors import CpuProposer, VectorSearch
from triton_rag.search.visibility import Visibility
from triton_rag.store.arrays import map_vectors
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.manifest import Segment
from triton_rag.store.segment import verify_segment
from triton_rag.store.tables import Store

_WARM_UP_DEPTH = 100


class OpenSegment:
    def __init__(self, collection: CollectionFolder, segment: Segment, gpu: int | None) -> None:
        folder = collection.locate(segment)
        self._namesakes: WeakKeyDictionary[OpenSegment, dict[int, int]] = WeakKeyDictionary()
        self.first_key = verify_segment(folder).first_key
        self.store = Store(folder)
        self.fields = Fields(self.store, segment.documents + len(segment.deleted))
        self.shelf, self.tables = Shelf(self.store), TableFinder(self.store)
        self.vectors = map_vectors(folder, segment.rows)
        if gpu is None:
            proposer = (
                None if segment.index.kind == "flat" else CpuProposer(read_index(folder), segment.index)
            )
            self.search = VectorSearch(self.vectors, proposer)
            return
        self.search = search_on_gpu(collection.name, folder, segment.index, self.vectors, gpu)
        # CUDA loads each kernel on first use, which must not fall to the first request.
        for allowed in (None, np.ones(segment.rows, np.bool_)):
            self.search.search(self.vectors[:1], _WARM_UP_DEPTH, allowed)

    def namesakes(self, other: "OpenSegment") -> dict[int, int]:
        """Maps the number of each of the other's documents to that of the one here with the same id."""
        if other not in self._namesakes:
            ours = {key: number for number, key, _ in self.store.find(self.store.common_keys(other.store))}
            self._namesakes[other] = {number: ours[key] for number, key, _ in other.store.find(ours)}
        return self._namesakes[other]


class SegmentView(NamedTuple):
    """A segment under one set of deletions and permissions."""

    segment: OpenSegment
    deleted: frozenset[int]
    visibility: Visibility

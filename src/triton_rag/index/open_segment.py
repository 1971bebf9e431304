"""A segment that is checked and ready to search. Every release that lists it shares this one copy."""

from pathlib import Path
from typing import NamedTuple

from triton_rag.index.access.fields import Fields
from triton_rag.index.access.permissions import Label, PermissionLedger
from triton_rag.index.access.visibility import Visibility
from triton_rag.index.search.approximate import read_index
from triton_rag.index.search.gpu import GpuProposer
from triton_rag.index.search.vectors import CpuProposer, Proposer, VectorSearch
from triton_rag.index.storage.arrays import map_vectors
from triton_rag.index.storage.segment import Segment, verify_segment
from triton_rag.index.storage.store import Store

_WARM_UP_DEPTH = 100


class OpenSegment:
    def __init__(self, collection: Path, segment: Segment, gpu: int | None) -> None:
        folder = collection / segment.path
        self.first_key = verify_segment(folder).first_key
        self.store = Store(folder)
        self.fields = Fields(self.store, segment.documents + len(segment.deleted))
        self.vectors = map_vectors(folder, segment.rows)
        proposer: Proposer | None = None
        if gpu is not None:
            proposer = GpuProposer(collection.name, folder, segment.index, self.vectors, gpu)
        elif segment.index.kind != "flat":
            proposer = CpuProposer(read_index(folder), segment.index)
        self.search = VectorSearch(self.vectors, proposer)
        if gpu is not None:
            # CUDA loads each kernel on first use, which must not fall to the first request.
            self.search.search(self.vectors[:1], _WARM_UP_DEPTH, None)

    def view(self, deleted: frozenset[int], ledger: PermissionLedger, unlabelled: Label) -> "SegmentView":
        return SegmentView(self, deleted, Visibility(self.store, self.fields, deleted, ledger, unlabelled))


class SegmentView(NamedTuple):
    """A segment under one set of deletions and permissions."""

    segment: OpenSegment
    deleted: frozenset[int]
    visibility: Visibility

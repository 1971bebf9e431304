"""The one rule of who sees what.

A caller has to meet a document's own label and, for a document of the sources, its entries in the ledger.
`Viewer` applies that to one document, and `Visibility` to a whole segment, through indexes of the labels.
"""

from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from triton_rag.documents.groups import AND, entries_held, holds
from triton_rag.search.fields import Fields
from triton_rag.search.filters import Filter
from triton_rag.store.manifest import Segment
from triton_rag.store.permissions import Label, Ledger, decode_access, document_keys, limits
from triton_rag.store.tables import DocumentRecord, Store

_CACHED_MASKS = 64


class Viewer(NamedTuple):
    # None skips every rule.
    groups: Collection[str] | None
    unlabelled_groups: Label

    def may_see(self, label: Label) -> bool:
        admitted = self.unlabelled_groups if label is None else label
        return self.groups is None or admitted is None or any(holds(self.groups, each) for each in admitted)

    def may_see_document(self, document: DocumentRecord, segment: Segment, ledger: Ledger) -> bool:
        labels = limits(_applying(ledger, segment), document.key, document.digest)
        return all(map(self.may_see, [decode_access(document.access).label, *labels]))


class Visibility:
    """Decides which rows of one segment a caller may see."""

    def __init__(
        self,
        segment: Segment,
        store: Store,
        fields: Fields,
        deleted: Collection[int],
        ledger: Ledger,
        unlabelled_groups: Label,
    ) -> None:
        limited = store.find(document_keys(_applying(ledger, segment)))
        labels = [(number, label) for number, key, text in limited for label in limits(ledger, key, text)]
        relabelled, gone = _Relabelled(labels, unlabelled_groups), np.fromiter(deleted, np.int64)
        # Caching a bound method would make a reference cycle, which keeps a replaced release's files open.
        self._rows = lru_cache(_CACHED_MASKS)(
            partial(_allowed_rows, fields, gone, relabelled, unlabelled_groups)
        )

    def allowed_rows(self, conditions: Filter, groups: Collection[str] | None) -> NDArray[np.bool_] | None:
        return self._rows(conditions, None if groups is None else frozenset(groups))


def _applying(ledger: Ledger, segment: Segment) -> Ledger:
    """The ledger carries permissions back to earlier releases. Uploads have no earlier versions."""
    return {} if segment.holds_uploads else ledger


class _Relabelled:
    """The documents that the ledger limits. A lookup costs little however many different labels they have."""

    def __init__(self, labels: list[tuple[int, Label]], unlabelled_groups: Label) -> None:
        documents: list[int] = []
        self._entries: defaultdict[str, list[int]] = defaultdict(list)
        for document, label in labels:
            if (admitted := unlabelled_groups if label is None else label) is not None:
                for group in admitted:
                    self._entries[group].append(len(documents))
                documents.append(document)
        self._documents = np.array(documents, np.int64)
        self._joint = [entry for entry in self._entries if AND in entry]

    def hidden_from(self, groups: Collection[str]) -> NDArray[np.int64]:
        hidden = np.ones(len(self._documents), np.bool_)
        held = entries_held(groups, self._joint)
        hidden[[entry for group in held for entry in self._entries.get(group, ())]] = False
        return self._documents[hidden]


def _allowed_rows(
    fields: Fields,
    deleted: NDArray[np.int64],
    relabelled: _Relabelled,
    unlabelled_groups: Label,
    conditions: Filter,
    groups: frozenset[str] | None,
) -> NDArray[np.bool_] | None:
    allowed = fields.everything()
    if groups is not None:
        allowed = fields.labelled(groups, or_unlabelled=Viewer(groups, unlabelled_groups).may_see(None))
        allowed[relabelled.hidden_from(groups)] = False
    allowed[deleted] = False
    for condition in conditions:
        allowed &= fields.matching(condition)
    return fields.to_rows(allowed)

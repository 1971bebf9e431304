"""Turns a filter and a caller's groups into the rows that a search may return."""

from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from triton_rag.documents.groups import AND, entries_held
from triton_rag.search.fields import Fields
from triton_rag.search.filters import Filter
from triton_rag.store.permissions import Label, PermissionLedger, admits, split_key
from triton_rag.store.tables import Store

_CACHED_MASKS = 64
_LIMITED = "SELECT number FROM documents WHERE key = ? AND digest = coalesce(?, digest)"


class Visibility:
    """Decides which rows of one segment a caller may see.

    The caller has to satisfy both the segment's own labels and the permission ledger.
    """

    def __init__(
        self,
        store: Store,
        fields: Fields,
        deleted: Collection[int],
        ledger: PermissionLedger,
        unlabelled_groups: Label,
    ) -> None:
        limits = [
            (number, access.label)
            for entry, access in ledger.documents.items()
            for (number,) in store.query(_LIMITED, split_key(entry))
        ]
        relabelled = _Relabelled(limits, unlabelled_groups)
        gone = np.fromiter(deleted, np.int64)
        # Caching a bound method would make a reference cycle, which keeps a replaced release's files open.
        self._rows = lru_cache(_CACHED_MASKS)(
            partial(_allowed_rows, fields, gone, relabelled, unlabelled_groups)
        )

    def allowed_rows(self, conditions: Filter, groups: Collection[str] | None) -> NDArray[np.bool_] | None:
        return self._rows(conditions, None if groups is None else frozenset(groups))


class _Relabelled:
    """The documents that the ledger limits. A lookup costs little however many different labels they have."""

    def __init__(self, limits: list[tuple[int, Label]], unlabelled_groups: Label) -> None:
        documents: list[int] = []
        self._entries: defaultdict[str, list[int]] = defaultdict(list)
        for document, label in limits:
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
        allowed = fields.labelled(groups, or_unlabelled=admits(None, groups, unlabelled_groups))
        allowed[relabelled.hidden_from(groups)] = False
    allowed[deleted] = False
    for condition in conditions:
        allowed &= fields.matching(condition)
    return fields.to_rows(allowed)

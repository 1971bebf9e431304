"""Turns a filter and a caller's groups into the rows that a search may return."""

from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from triton_rag.index.access.fields import Fields
from triton_rag.index.access.filters import Filter
from triton_rag.index.access.permissions import Label, PermissionLedger, admits, split_key
from triton_rag.index.storage.store import Store

_CACHED_MASKS = 64
_LIMITED = "SELECT number FROM documents WHERE key = ? AND digest = coalesce(?, digest)"


class Visibility:
    """Decides which rows of one release a caller may see.

    The caller has to satisfy both the release's own labels and the permission ledger.
    """

    def __init__(
        self, store: Store, fields: Fields, ledger: PermissionLedger, unlabelled_groups: Label
    ) -> None:
        relabelled: dict[Label, list[int]] = defaultdict(list)
        for entry, access in ledger.documents.items():
            for (number,) in store.query(_LIMITED, split_key(entry)):
                relabelled[access.label].append(number)
        newest = {label: np.array(numbers) for label, numbers in relabelled.items()}
        # Caching a bound method would make a reference cycle, which keeps a replaced release's files open.
        self._rows = lru_cache(_CACHED_MASKS)(partial(_allowed_rows, fields, newest, unlabelled_groups))

    def allowed_rows(self, conditions: Filter, groups: Collection[str] | None) -> NDArray[np.bool_] | None:
        return self._rows(conditions, None if groups is None else frozenset(groups))


def _allowed_rows(
    fields: Fields,
    newest: dict[Label, NDArray[np.int64]],
    unlabelled_groups: Label,
    conditions: Filter,
    groups: frozenset[str] | None,
) -> NDArray[np.bool_] | None:
    allowed = fields.everything()
    if groups is not None:
        allowed = fields.labelled(groups, or_unlabelled=admits(None, groups, unlabelled_groups))
        for label, documents in newest.items():
            if not admits(label, groups, unlabelled_groups):
                allowed[documents] = False
    for condition in conditions:
        allowed &= fields.matching(condition)
    return fields.to_rows(allowed)

"""A segment's documents as wholes: each one's card, and which of them share a series."""

from collections import defaultdict
from functools import lru_cache, partial
from typing import NamedTuple

from triton_rag.search.cards import OPENING_ROWS, Card, read_card, series_keys, stamps_in_name
from triton_rag.store.tables import Store
from triton_rag.text.periods import Period, period_in

_CACHED_CARDS = 2048


class Member(NamedTuple):
    """Enough of a document to choose among a series of thousands without reading their cards."""

    # Its first.
    row: int
    period: Period | None
    version: tuple[int, ...]

    def age(self) -> tuple[object, ...]:
        """Greater is newer. One with no stamp may be the living document."""
        return not (self.version or self.period), self.version, self.period or ()


class Shelf:
    """Knows nothing of deletions or permissions. Rows are the segment's own."""

    def __init__(self, store: Store) -> None:
        series: defaultdict[str, list[tuple[int, str, str, object]]] = defaultdict(list)
        for row, doc_id, title, date in store.names():
            for key in series_keys(doc_id, title, date is not None):
                series[key].append((row, doc_id, title, date))
        # Caching a bound method would make a reference cycle, which keeps a replaced release's files open.
        self.members = lru_cache(_CACHED_CARDS)(partial(_members, dict(series)))
        self.card = lru_cache(_CACHED_CARDS)(partial(_card, store))


def _members(series: dict[str, list[tuple[int, str, str, object]]], key: str) -> list[Member]:
    stamped = (
        (row, date, *stamps_in_name(doc_id, title)) for row, doc_id, title, date in series.get(key, ())
    )
    members = (Member(row, period or period_in(str(date)), version) for row, date, period, version in stamped)
    return sorted(members, key=Member.age, reverse=True)


def _card(store: Store, rows: range) -> Card:
    return read_card(store.passages(list(rows[:OPENING_ROWS])))

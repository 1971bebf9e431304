"""Finds a segment's tables by their names, columns and commonest cells."""

from collections import defaultdict
from functools import cached_property

import msgspec

from triton_rag.documents.model import DataTable
from triton_rag.store.tables import Store
from triton_rag.text.paths import path_words
from triton_rag.text.words import spelt_apart, word_starts


class TableFinder:
    """Knows nothing of deletions or permissions. Rows are the segment's own."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def holders(self) -> dict[str, list[int]]:
        """For the start of each word, the first row of each document with a table that has it."""
        holders = defaultdict(list)
        for row, doc_id, title, tables in self._store.all_data():
            names = [path_words(doc_id), title]
            for table in msgspec.json.decode(tables, type=list[DataTable]):
                names += [
                    table.name,
                    *(text for each in table.columns for text in (each.name, *each.examples)),
                ]
            for start in set(word_starts(spelt_apart(" ".join(names)))):
                holders[start].append(row)
        return dict(holders)

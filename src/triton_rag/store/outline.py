"""Where a passage stands in its document: which rows the document has, and under which headings."""

from bisect import bisect_right
from collections.abc import Container, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from triton_rag.store.tables import Store

_DOCUMENT_OF_ROW = "FROM documents WHERE number = (SELECT document FROM passages WHERE row = ?)"


class Entry(NamedTuple):
    """A passage without its text."""

    row: int
    heading: str
    characters: int
    gap: str | None
    continues: bool


class Outline:
    """A document's passages have consecutive rows, in reading order. Rows run through all the segments."""

    def __init__(
        self, stores: Sequence[Store], starts: Sequence[int], deleted: Sequence[Container[int]]
    ) -> None:
        self._stores, self._starts, self._deleted = stores, starts, deleted

    def locate(self, row: int) -> tuple[Store, int]:
        """Returns the store that holds a row, and the row with which that store begins."""
        position = bisect_right(self._starts, row) - 1
        return self._stores[position], self._starts[position]

    def document_rows(self, row: int) -> range:
        store, start = self.locate(row)
        [(first, count)] = store.query(f"SELECT first_row, row_count {_DOCUMENT_OF_ROW}", [row - start])
        return range(start + first, start + first + count)

    def document_name(self, row: int) -> tuple[str, str]:
        """Returns the id and the title of the row's document."""
        store, start = self.locate(row)
        return store.query(f"SELECT id, title {_DOCUMENT_OF_ROW}", [row - start])[0]

    def entries(self, rows: range) -> list[Entry]:
        """Returns the entries of rows within one document."""
        store, start = self.locate(rows.start)
        columns = "row + ?, heading, stop - start, gap, continues"
        sql = f"SELECT {columns} FROM passages WHERE row >= ? AND row < ? ORDER BY row"
        return list(map(Entry._make, store.query(sql, [start, rows.start - start, rows.stop - start])))

    def texts(self, rows: Sequence[int]) -> Iterator[tuple[int, str, str, str, str]]:
        """Yields each row, its document's id and title, its text as far as the next row, and that text."""
        sql = (
            "SELECT value, d.id, title, substr(p.text, 1, coalesce(n.start, p.stop) - p.start), "
            "iif(n.start > p.stop, ' ', '') || coalesce(substr(n.text, 1, 200), '') "
            "FROM json_each(?) CROSS JOIN passages p ON p.row = value - ? "
            "CROSS JOIN documents d ON number = p.document "
            "LEFT JOIN passages n ON n.row = p.row + 1 AND n.document = p.document"
        )
        for (store, start), run in groupby(rows, self.locate):
            yield from store.query(sql, [str(list(run)), start])

    def block_start(self, row: int) -> int:
        """Returns the row in which the list, table or code block that this row continues began."""
        store, start = self.locate(row)
        sql = "SELECT row FROM passages WHERE row <= ? AND NOT continues ORDER BY row DESC LIMIT 1"
        return start + store.query(sql, [row - start])[0][0]

    def files_ending_in(self, ending: str) -> dict[str, range]:
        """Returns the id and the rows of each file that is one document, and whose id ends so in any case."""
        sql = (
            "SELECT d.number, d.id, first_row, row_count FROM files f CROSS JOIN documents d "
            "ON d.file = f.number WHERE lower(substr(f.id, -length(?1))) = lower(?1) AND d.id = f.id"
        )
        return {
            name: range(start + first, start + first + count)
            for store, start, deleted in zip(self._stores, self._starts, self._deleted, strict=False)
            for number, name, first, count in store.query(sql, [ending])
            if number not in deleted
        }

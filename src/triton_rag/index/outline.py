"""Where a passage stands in its document: which rows the document has, and under which headings."""

from typing import NamedTuple

from triton_rag.index.storage.store import Store

_DOCUMENT_OF_ROW = "FROM documents WHERE number = (SELECT document FROM passages WHERE row = ?)"


class Entry(NamedTuple):
    """A passage without its text."""

    row: int
    heading: str
    characters: int
    gap: str | None
    continues: bool


class Outline:
    """A document's passages have consecutive rows, in reading order."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def document_rows(self, row: int) -> range:
        [(first, count)] = self._store.query(f"SELECT first_row, row_count {_DOCUMENT_OF_ROW}", [row])
        return range(first, first + count)

    def document_name(self, row: int) -> tuple[str, str]:
        """Returns the id and the title of the row's document."""
        return self._store.query(f"SELECT id, title {_DOCUMENT_OF_ROW}", [row])[0]

    def entries(self, rows: range) -> list[Entry]:
        columns = f"row, heading, stop - start, {self._store.structure_columns}"
        sql = f"SELECT {columns} FROM passages WHERE row >= ? AND row < ? ORDER BY row"
        return list(map(Entry._make, self._store.query(sql, [rows.start, rows.stop])))

    def block_start(self, row: int) -> int:
        """Returns the row in which the list, table or code block that this row continues began."""
        sql = "SELECT row FROM passages WHERE row <= ? AND NOT continues ORDER BY row DESC LIMIT 1"
        return self._store.query(sql, [row])[0][0]

    def files_ending_in(self, ending: str) -> dict[str, range]:
        """Returns the id and the rows of each file that is one document, and whose id ends so in any case."""
        sql = (
            "SELECT d.id, first_row, row_count FROM files f CROSS JOIN documents d ON d.file = f.number "
            "WHERE lower(substr(f.id, -length(?1))) = lower(?1) AND d.id = f.id"
        )
        return {name: range(first, first + count) for name, first, count in self._store.query(sql, [ending])}

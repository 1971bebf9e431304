"""Collects the rows of a table in rich text."""

from bisect import bisect_right
from dataclasses import dataclass

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.readers.office.rtf_tokens import Word
from triton_rag.documents.tables.cells import Row
from triton_rag.documents.tables.writing import add_table

# The edges of cells in different rows count as one if they are this near, in twentieths of a point.
_SAME_EDGE = 40


@dataclass
class _Cell:
    right_edge: int = 0
    # The control word that merges it with the cell on its left or above.
    merge: str = ""


class Table:
    """Rows give the right edge of each cell, and the columns follow from those."""

    def __init__(self) -> None:
        self.rows: list[list[tuple[_Cell, str]]] = []
        self.texts: list[str] = []
        self.is_header = self.is_open = False
        self._cells: list[_Cell] = []
        self._merge = ""

    def obey(self, word: Word) -> None:
        match word.name:
            case "trowd":
                self._cells, self.is_header, self.is_open = [], False, True
            case "trhdr":
                self.is_header = True
            case "clmrg" | "clvmrg":
                self._merge = word.name
            case "cellx":
                self._cells.append(_Cell(word.number or 0, self._merge))
                self._merge = ""
            case "row":
                cells = self._cells + [_Cell() for _ in self.texts[len(self._cells) :]]
                self.rows.append(list(zip(cells, self.texts, strict=False)))
                self.texts, self.is_open = [], False

    def add_to(self, draft: DocumentDraft) -> None:
        edges: list[int] = []
        for edge in sorted({cell.right_edge for row in self.rows for cell, _ in row}):
            if not edges or edge - edges[-1] > _SAME_EDGE:
                edges.append(edge)
        grid: list[Row] = []
        for cells in self.rows:
            row: list[str | None] = []
            for cell, text in cells:
                above = grid[-1][len(row)] if grid and len(row) < len(grid[-1]) else ""
                row.append(
                    text if text.strip() or not cell.merge else None if cell.merge == "clmrg" else above
                )
                row += [None] * (bisect_right(edges, cell.right_edge) - len(row))
            grid.append(row)
        add_table(draft, grid, headed=None if len(grid) > 1 else False)
        self.rows = []

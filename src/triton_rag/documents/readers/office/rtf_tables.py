"""Collects the rows of a table in rich text."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from triton_rag.documents.readers.office.rtf_tokens import Word
from triton_rag.documents.tree import Node, TableCell, table_of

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
        self.rows: list[list[tuple[_Cell, TableCell]]] = []
        self.contents: list[TableCell] = []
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
                cells = self._cells + [_Cell() for _ in self.contents[len(self._cells) :]]
                self.rows.append(list(zip(cells, self.contents, strict=False)))
                self.contents, self.is_open = [], False

    def take(self) -> Iterator[Node]:
        edges: list[int] = []
        for edge in sorted({cell.right_edge for row in self.rows for cell, _ in row}):
            if not edges or edge - edges[-1] > _SAME_EDGE:
                edges.append(edge)
        grid: list[list[TableCell]] = []
        for cells in self.rows:
            grid.append([])
            column = 0
            for cell, content in cells:
                width = max(1, bisect_right(edges, cell.right_edge) - column)
                if cell.merge == "clmrg":
                    grid[-1] += [content._replace(columns=0), *[TableCell(columns=0)] * (width - 1)]
                else:
                    grid[-1].append(content._replace(columns=width, rows=0 if cell.merge else 1))
                column += width
        self.rows = []
        return table_of(grid)

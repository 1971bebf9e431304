"""Saves a grid of cells in each format that has tables."""

import csv
import io

import docx

from tests.documents import samples


def as_csv(grid, span=""):
    stream = io.StringIO()
    width = max(map(len, grid))
    padded = ([span if cell is None else cell for cell in row] + [""] * (width - len(row)) for row in grid)
    csv.writer(stream).writerows(padded)
    return stream.getvalue()


def spans(row):
    """Each cell's column, text and width. None continues the cell on its left."""
    starts = [column for column, cell in enumerate(row) if cell is not None]
    return [(a, row[a], b - a) for a, b in zip(starts, [*starts[1:], len(row)], strict=False)]


def as_html(grid):
    lines = ("".join(f"<td colspan={width}>{text}" for _, text, width in spans(row)) for row in grid)
    return f"<table><tr>{'<tr>'.join(lines)}</table>"


def as_markdown(grid):
    lines = ["|" + "|".join(cell or " " for cell in row) + "|" for row in grid if row]
    return "\n".join([lines[0], "|" + "-|" * len(grid[0]), *lines[1:]])


def as_xlsx(grid):
    def fill(book):
        sheet = book.add_worksheet("Data")
        for y, row in enumerate(grid):
            for x, text, width in spans(row):
                if width > 1:
                    sheet.merge_range(y, x, y, x + width - 1, text)
                else:
                    sheet.write_string(y, x, text)

    return samples.workbook(fill)


def as_docx(grid):
    source = docx.Document()
    table = source.add_table(0, len(grid[0]))
    for row in grid:
        cells = table.add_row().cells
        for x, text, width in spans(row):
            (cells[x].merge(cells[x + width - 1]) if width > 1 else cells[x]).text = text
    return samples.saved(source)


WRITERS = {"csv": as_csv, "html": as_html, "md": as_markdown, "xlsx": as_xlsx, "docx": as_docx}

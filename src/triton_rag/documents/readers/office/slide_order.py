"""Puts the shapes that a slide shows in reading order. A file lists them as they were drawn."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.inline import cell_text, join_runs
from triton_rag.documents.tree import Heading, Node, Page, Paragraph, Table, runs_of

# Boxes are drawn larger than their text, so neighbours often overlap by this share.
_SLACK = 0.12
_TITLE_POINTS = 24
_ACROSS, _DOWN = 0, 1


class Shape(NamedTuple):
    blocks: Sequence[Node]
    # Left and top, then width and height.
    start: tuple[float, float]
    size: tuple[float, float]
    # Of its first letters, in points, if the file says.
    type_size: float = 0
    # True for a rectangle that cannot be seen through.
    covers: bool = False


def slide_page(
    draft: DocumentDraft,
    number: int,
    title: Sequence[Node],
    shapes: Sequence[Shape],
    after: Sequence[Node],
    size: tuple[float, float] | None,
) -> Page:
    """`shapes` go from back to front. `size` is None if they move, so that any of them may come into view."""
    shown = [
        shape
        for place, shape in enumerate(shapes, 1)
        if shape.blocks
        and not (
            size and _is_out_of_view(shape, shapes[place:], size) and draft.hides(f"text on slide {number}")
        )
    ]
    if not title and shown and _is_title(top := min(shown, key=lambda shape: shape.start[_DOWN]), shown):
        title = top.blocks
        shown.remove(top)
    headings = [Heading("", 1, written=""), Heading(join_runs(runs_of(title), links=False), 1)]
    return Page(number, [*headings, *in_reading_order(shown), *after])


def _is_title(top: Shape, shapes: Sequence[Shape]) -> bool:
    """For a slide whose title is an ordinary text box."""
    others = [shape.type_size for shape in shapes if shape is not top]
    has_words = sum(map(str.isalpha, join_runs(runs_of(top.blocks)))) > 2
    return (
        _is_line(top)
        and has_words
        and top.type_size >= _TITLE_POINTS
        and top.type_size > max(others, default=0)
    )


def _is_out_of_view(shape: Shape, in_front: Sequence[Shape], slide: tuple[float, float]) -> bool:
    spans = [(start, start + size) for start, size in zip(shape.start, shape.size, strict=True)]
    if not all(shape.size):
        return False
    return any(end <= 0 or 0 < edge <= start for (start, end), edge in zip(spans, slide, strict=True)) or any(
        all(
            at <= start and end <= at + size
            for (start, end), at, size in zip(spans, c.start, c.size, strict=True)
        )
        for c in in_front
        if c.covers
    )


def in_reading_order(shapes: Sequence[Shape]) -> Iterator[Node]:
    """From top to bottom, except that columns with a heading each are read one after the other."""
    bands = _split(shapes, _DOWN)
    while bands:
        count = 1
        while count < len(bands) and _stay_in_columns(bands[: count + 1]):
            count += 1
        yield from _grid(bands[:count]) if count > 1 else _band(bands[0])
        del bands[:count]


def _band(shapes: Sequence[Shape]) -> Iterator[Node]:
    if len(columns := _split(shapes, _ACROSS)) > 1:
        return (block for column in columns for block in in_reading_order(column))
    return (block for shape in sorted(shapes, key=lambda shape: shape.start[::-1]) for block in shape.blocks)


def _grid(bands: Sequence[list[Shape]]) -> Iterator[Node]:
    columns = _split([shape for band in bands for shape in band], _ACROSS)
    members = [set(map(id, column)) for column in columns]
    rows = [[[shape for shape in band if id(shape) in column] for column in members] for band in bands]
    top, below = ([_look(cell[0]) for cell in row if cell] for row in rows[:2])
    widths = [shape.size[_ACROSS] for shape in bands[0]]
    are_peers = len(set(top)) == 1 and set(top) != set(below)
    is_table = all(len(cell) == 1 and _is_line(cell[0]) for row in rows for cell in row)
    if is_table and (len(rows) > 2 or not are_peers):
        # Rows as they stand keep what is above a value and what is beside it.
        yield Table([[cell_text(runs_of(shape.blocks)) for [shape] in row] for row in rows], False)
    elif are_peers or (len(set(top)) == 1 and max(widths) < 1.3 * min(widths)):
        for column in columns:
            yield from in_reading_order(column)
    else:
        for band in bands:
            yield from _band(band)


def _stay_in_columns(bands: Sequence[list[Shape]]) -> bool:
    count = len(_split(bands[0], _ACROSS))
    return count > 1 and len(_split([shape for band in bands for shape in band], _ACROSS)) == count


def _split(shapes: Sequence[Shape], axis: int) -> list[list[Shape]]:
    """Cuts wherever a gap runs through all the shapes."""
    groups: list[list[Shape]] = []
    end = 0.0
    for shape in sorted(shapes, key=lambda shape: shape.start[axis] + _SLACK * shape.size[axis]):
        start, size = shape.start[axis], shape.size[axis]
        if not groups or start + _SLACK * size > end:
            groups.append([])
            end = start
        groups[-1].append(shape)
        end = max(end, start + (1 - _SLACK) * size)
    return groups


def _is_line(shape: Shape) -> bool:
    return (
        len(shape.blocks) == 1 and isinstance(shape.blocks[0], Paragraph) and shape.blocks[0].marker is None
    )


def _look(shape: Shape) -> tuple[bool, bool, float]:
    runs = [run for run in runs_of(shape.blocks) if run.text.strip()]
    return _is_line(shape) and len(join_runs(runs)) < 60, all(run.bold for run in runs), shape.type_size

"""What stands on a page, and where. Distances are in points, and y grows downwards."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def touches(self, other: "Box") -> bool:
        return (
            self.left <= other.right
            and other.left <= self.right
            and self.top <= other.bottom
            and other.top <= self.bottom
        )

    def within(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def inset(self, by: float) -> "Box":
        return Box(self.left + by, self.top + by, self.right - by, self.bottom - by)


def around(boxes: Sequence[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


class Upright:
    """Converts PDF coordinates to ours, turning the page so that text at `degrees` runs left to right."""

    def __init__(self, degrees: int) -> None:
        self.degrees = degrees
        self._cos, self._sin = round(math.cos(math.radians(degrees))), round(math.sin(math.radians(degrees)))

    def point(self, x: float, y: float) -> tuple[float, float]:
        return x * self._cos + y * self._sin, x * self._sin - y * self._cos

    def box(self, x0: float, y0: float, x1: float, y1: float) -> Box:
        (left, top), (right, bottom) = self.point(x0, y0), self.point(x1, y1)
        return Box(min(left, right), min(top, bottom), max(left, right), max(top, bottom))

    def span(self, x0: float, y0: float, x1: float, y1: float) -> tuple[float, float]:
        """The left and right of `box`, in a quarter of the time."""
        a, b = x0 * self._cos + y0 * self._sin, x1 * self._cos + y1 * self._sin
        return (a, b) if a < b else (b, a)


class Style(NamedTuple):
    """Of one of PDFium's text objects."""

    size: float
    bold: bool
    degrees: int
    origin: tuple[float, float]
    address: bytes
    font: bytes
    # Red, green, blue and opacity.
    colour: tuple[int, ...]
    is_clipped: bool


@dataclass(slots=True)
class PlacedWord:
    """Letters in one style with no space between them. A word with a footnote mark is two of these."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    bold: bool
    # Whether the file has a space before it. None after a line end, where only the distance can tell.
    spaced: bool | None
    # True if it runs in another direction than the page's text.
    askew: bool = False
    # None if PDFium did not read it, and otherwise PDFium's numbers for its letters.
    style: Style | None = None
    letters: range = range(0)
    struck: bool = False
    link: str = ""
    # True if it was filled in, typed on or corrected.
    entered: bool = False
    # True if it starts a cell, however close the word before it is.
    fenced: bool = False

    @property
    def box(self) -> Box:
        return Box(self.left, self.baseline - 0.75 * self.size, self.right, self.baseline + 0.2 * self.size)

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, self.baseline - 0.3 * self.size


class Rule(NamedTuple):
    """A straight stroke. A horizontal one lies at y = `at`, and runs from x = `start` to x = `end`."""

    at: float
    start: float
    end: float


class Rules(NamedTuple):
    """Each list is sorted."""

    horizontal: list[Rule]
    vertical: list[Rule]
    # The top and bottom of each coloured area. A shaded row often has no rule of its own.
    shade_edges: Sequence[Rule] = ()

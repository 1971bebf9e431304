"""Counts and spells the numbers that a program puts before list items, clauses and headings."""

from collections.abc import Callable

_ROMAN = "M CM D CD C XC L XL X IX V IV I".split()  # noqa: SIM905
_ROMAN_VALUES = (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1)
BULLET = "-"


class Counters:
    """The current number at each level of one list. Levels count from 0."""

    def __init__(self) -> None:
        self.values: dict[int, int] = {}

    def advance(self, level: int, start_of: Callable[[int], int] = lambda _: 1) -> list[int]:
        """Counts an item, and returns the numbers of the levels down to its own."""
        above = {outer: self.values.get(outer, start_of(outer)) for outer in range(level)}
        self.values = above | {level: self.values.get(level, start_of(level) - 1) + 1}
        return list(self.values.values())

    def restart(self, level: int, number: int) -> None:
        """Makes `number` the next one at this level."""
        self.values[level] = number - 1


def spell(number: int, style: str) -> str:
    """`style` is how the first item looks: `1`, `01`, `a`, `A`, `i` or `I`."""
    if style in ("a", "A") and 0 < number <= 26 * 30:
        return chr(ord(style) + (number - 1) % 26) * ((number - 1) // 26 + 1)
    if style in ("i", "I") and 0 < number < 4000:
        text = ""
        for letters, value in zip(_ROMAN, _ROMAN_VALUES, strict=True):
            count, number = divmod(number, value)
            text += letters * count
        return text.lower() if style == "i" else text
    return f"{number:02}" if style == "01" else str(number)


def list_item(marker: str, text: str, level: int = 0) -> str:
    """An item as Markdown indents it. One with no text is left out."""
    return "  " * level + (f"{marker} {text}" if marker else text) if text else ""

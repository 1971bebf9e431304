"""Shows a number as a spreadsheet's format code does."""

import re
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from typing import NamedTuple

from xlfmt import format_value

# The codes that a workbook uses by number alone. Their currency depends on the locale, and is left out.
BUILT_IN = {
    **{1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00"},
    **{12: "# ?/?", 13: "# ??/??", 14: "yyyy-mm-dd", 46: "[h]:mm:ss", 48: "##0.0E+0"},
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
}
_MAX_QUICK = 1e12
_SHOWN_SAMPLE = re.compile(r"(\D*)1(,?)234\2(?:567)(?:\.(0{1,6}))?(\D*)")


class _Layout(NamedTuple):
    """A format that only groups digits, rounds, and puts text around them."""

    before: str
    separator: str
    decimals: int
    after: str

    def show(self, value: float) -> str:
        rounded = Decimal(general(abs(value))).quantize(Decimal(10) ** -self.decimals, ROUND_HALF_UP)
        return f"{self.before}{rounded:{self.separator}f}{self.after}"


def general(value: float) -> str:
    """Excel keeps 15 digits, so this gives 5 for 5.0, and 0.3 for 0.1 + 0.2."""
    return f"{value:.15g}" if abs(value) < 1e15 else f"{value:.0f}"


@lru_cache(maxsize=1 << 16)
def formatted(value: float, code: str) -> str:
    """A number that its format hides, or cannot show, is given plainly."""
    if code.lower() in ("", "general", "@"):
        return general(value)
    layout = _layout(code, value < 0) if 1 <= abs(value) < _MAX_QUICK else None
    text = layout.show(value) if layout else _by_library(value, code)
    if not text or set(text) == {"#"}:
        return general(value)
    # Some formats show a loss only by its colour.
    unsigned = value < 0 and re.search("[1-9]", text) and not re.search(r"[-−(▼△▲]|[CD][Rr]", text)
    return f"-{text}" if unsigned else text


def is_percentage(code: str) -> bool:
    """A percent sign in quotes, or after a backslash, is only text."""
    return "%" in code and "%" in re.sub(r'"[^"]*"|[\\_].', "", code)


def _by_library(value: float, code: str) -> str:
    try:
        return " ".join(format_value(value, code).split())
    except (ValueError, ArithmeticError):
        return ""


@lru_cache(maxsize=1024)
def _layout(code: str, negative: bool) -> _Layout | None:
    """Learnt from samples. The library parses the code anew for each value, which slows a large sheet."""
    sign = -1 if negative else 1
    if re.search(r"\[[<>=]|/", code) or not (
        shown := _SHOWN_SAMPLE.fullmatch(_by_library(sign * 1234567, code))
    ):
        return None
    layout = _Layout(shown[1], shown[2], len(shown[3] or ""), shown[4])
    samples = (sign * 1.23456789, sign * 987654321012.25)
    return layout if all(layout.show(sample) == _by_library(sample, code) for sample in samples) else None

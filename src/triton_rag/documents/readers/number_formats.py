"""Shows a number as a spreadsheet's format code does."""

import re
from functools import lru_cache

from xlfmt import format_value

# The codes that a workbook uses by number alone. Their currency depends on the locale, and is left out.
BUILT_IN = {
    **{1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00"},
    **{12: "# ?/?", 13: "# ??/??", 14: "yyyy-mm-dd", 46: "[h]:mm:ss", 48: "##0.0E+0"},
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
}


def general(value: float) -> str:
    """Excel keeps 15 digits, so this gives 5 for 5.0, and 0.3 for 0.1 + 0.2."""
    return f"{value:.15g}" if abs(value) < 1e15 else f"{value:.0f}"


@lru_cache(maxsize=1 << 16)
def formatted(value: float, code: str) -> str:
    """A number that its format hides, or cannot show, is given plainly."""
    if code.lower() in ("", "general", "@"):
        return general(value)
    try:
        text = " ".join(format_value(value, code).split())
    except (ValueError, ArithmeticError):
        text = ""
    if not text or set(text) == {"#"}:
        return general(value)
    # Some formats show a loss only by its colour.
    unsigned = value < 0 and re.search("[1-9]", text) and not re.search(r"[-−(▼△▲]|[CD][Rr]", text)
    return f"-{text}" if unsigned else text

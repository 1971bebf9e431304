"""Reads the numbers and dates that limit a question, such as "over $100k". The words are English."""

import re
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal, NamedTuple

from triton_rag.text.periods import MONTH, Period, periods_at

Comparison = Literal["=", ">", ">=", "<", "<="]

_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_SCALES = {"k": 3, "thousand": 3, "m": 6, "million": 6, "bn": 9, "billion": 9}
_NUMBER = re.compile(
    rf"(?<![\w./-])(?P<minus>-)?[$€£]?(?P<digits>\d+(?:,\d{{3}})*(?:\.\d+)?"
    rf"|(?<!first )(?<!second )half|{'|'.join(_WORDS)})"
    rf"(?: ?(?P<scale>{'|'.join(_SCALES)})| ?(?P<percent>%|percent))?(?![\w/]|[-.:]\d| of (19|20)\d\d)",
    re.IGNORECASE | re.ASCII,
)
_LOW = r"(?:less|fewer|lower|smaller|shorter|cheaper|younger|earlier|lighter|slower)"
# The first that fits wins.
_BEFORE: dict[str, Comparison] = {
    rf"at least|not? {_LOW} than|minimum of|since|on or after|>=": ">=",
    r"at most|not? (?:more|\w+er) than|up to|maximum of|within|until|through|on or before|<=": "<=",
    rf"{_LOW} than|under|below|before|prior to|<": "<",
    r"(?:more|\w+er) than|over|above|after|exceed\w*|>": ">",
}
_AFTER: dict[str, Comparison] = {
    rf"(?:or|and) (?:{_LOW}|under|below|before)\b": "<=",
    r"(?:or|and) (?:more|higher|greater|larger|longer|older|later|over|above|after|up)\b|onwards?\b|\+": ">=",
}
_RANGE = re.compile(r" ?(?:to|through|thru|until|-|–) ?", re.IGNORECASE)
_BETWEEN = re.compile(r"\b(between|from) $", re.IGNORECASE)
_MONTH_ALONE = re.compile(rf"(?!may (?!\d)|^may){MONTH}(?: \d\d?\b)?+(?![ ,/-]{{0,3}}\d)", re.IGNORECASE)
_DAYS = re.compile(rf"\b(?P<first>\d\d?)(?: to | and |[-–])(?P<last>\d\d?) (?P<month>{MONTH})", re.IGNORECASE)
_RELATIVE = re.compile(r"\b(?:(this|last) (year|month)|the (?:last|past) (\d{1,4}) days)\b", re.IGNORECASE)


class Value(NamedTuple):
    """A year is both. A percentage has two numbers, since a table may hold 50% as 0.5."""

    numbers: tuple[Decimal, ...]
    period: Period | None


class Bound(NamedTuple):
    said: str
    # A range has two.
    tests: list[tuple[Comparison, Value]]
    before: str


def with_dates(question: str, today: date) -> str:
    """Puts the dates in place of "last month" and the like."""
    return _RELATIVE.sub(lambda match: _absolute(match, today), " ".join(question.split()))


def read_bounds(question: str, today: date, usual_year: int | None) -> tuple[list[Bound], str]:
    """Also returns the rest of the question. `usual_year` is that of a month which stands without one."""
    text = with_dates(question, today)
    text = _DAYS.sub(
        r"\g<first> \g<month> to \g<last> \g<month>",
        re.sub(r"(?i)(?<!non-)\b(a )?negative\b", "under 0", text),
    )
    if year := next((period.last.year for period, _, _ in reversed(periods_at(text))), usual_year):
        text = _MONTH_ALONE.sub(rf"\g<0> {year}", text)
    found, bounds, rest, done = _values(text), list[Bound](), "", 0
    while found:
        value, start, end = found.pop(0)
        between, joint = _BETWEEN.search(text[done:start]), text[end : found[0][1]] if found else ""
        if _RANGE.fullmatch(joint) or (joint == " and " and between and between[1].lower() == "between"):
            last, _, end = found.pop(0)
            tests: list[tuple[Comparison, Value]] = [(">=", value), ("<=", last)]
        else:
            op, start, end = _comparison(text, start, end)
            tests = [(op, value)]
        bounds.append(Bound(text[start:end], tests, text[:start]))
        rest, done = f"{rest}{text[done:start]} ", end
    return bounds, rest + text[done:]


def _values(text: str) -> list[tuple[Value, int, int]]:
    found = []
    for period, start, end in periods_at(text):
        if not re.match(r"[.,]\d|\d", text[end:]) and not re.search(r"[\d,.-]$", text[:start]):
            is_year = text[start:end].isdigit()
            found.append((Value((Decimal(period.first.year),) * is_year, period), start, end))
            text = text[:start] + " " * (end - start) + text[end:]
    for match in _NUMBER.finditer(text):
        digits = match["digits"].lower().replace(",", "")
        number = Decimal(50 if digits == "half" else _WORDS.index(digits) if digits in _WORDS else digits)
        number = number.scaleb(_SCALES.get((match["scale"] or "").lower(), 0)) * (-1 if match["minus"] else 1)
        is_share = match["percent"] or digits == "half"
        found.append((Value((number, number / 100) if is_share else (number,), None), *match.span()))
    return sorted(found, key=lambda each: each[1])


def _comparison(text: str, start: int, end: int) -> tuple[Comparison, int, int]:
    for words, op in _BEFORE.items():
        if match := re.search(rf"(?<!\w)(?:{words}) ?$", text[:start], re.IGNORECASE):
            return op, match.start(), end
    for words, op in _AFTER.items():
        # A unit may stand between, as in "5 years or more".
        if match := re.match(rf"(?: [a-z]+)?? ?(?:{words})(?! than| [$€£]?\d)", text[end:], re.IGNORECASE):
            return op, start, end + match.end()
    return "=", start, end


def _absolute(match: re.Match[str], today: date) -> str:
    if match[3]:
        return f"{today - timedelta(int(match[3]))} to {today}"
    is_last = match[1].lower() == "last"
    if match[2].lower() == "year":
        return str(today.year - is_last)
    return f"{today.replace(day=1) - timedelta(is_last):%Y-%m}"

"""Finds the days, months, quarters, years and version numbers in a name or a question."""

import calendar
import contextlib
import re
from datetime import date
from typing import NamedTuple

_ANY_CASE = re.IGNORECASE | re.ASCII
_MONTHS = [name.lower() for name in calendar.month_abbr[1:]]
_QUARTERS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "1st": 1, "2nd": 2, "3rd": 3, "4th": 4}
_YEAR = r"(?:(?<![a-z])fy ?'?(?P<short>\d\d)|(?:(?<![a-z])fy ?)?(?<![\d$€£])(?P<year>(?:19|20)\d\d))(?!\d)"
MONTH = (
    r"(?<![a-z])(?P<name>jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)(?![a-z])\.?"
)
_DAY = r"(?<!\d)(?P<day>[0-3]?\d)(st|nd|rd|th)?(?!\d)"
_PART = (
    rf"(?<![a-z])(q(?P<quarter>[1-4])|h(?P<half>[12])"
    rf"|(?P<ordinal>{'|'.join(_QUARTERS)})[ -](fiscal )?quarter)(?![a-z\d])"
)
_GAP = r"[ ,._/-]{0,3}"
# The most exact come first.
_FORMS = [
    re.compile(form, _ANY_CASE)
    for form in (
        r"(?<!\d)(?P<year>(19|20)\d\d)[-_./]?(?P<month>[01]\d)[-_./]?(?P<day>[0-3]\d)(?!\d)",
        r"(?<![\d.])(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>(19|20)\d\d)(?!\d)",
        r"(?<!\d)(?P<day>1[3-9]|[23]\d)[-_/](?P<month>[01]?\d)[-_/](?P<year>(19|20)\d\d)(?!\d)",
        r"(?<!\d)(?P<month>[01]?\d)[-_/](?P<day>1[3-9]|[23]\d)[-_/](?P<year>(19|20)\d\d)(?!\d)",
        r"(?<!\d)(?P<day>\d\d)[-_](?P<month>\d\d)[-_](?P<year>(19|20)\d\d)(?!\d)",
        rf"{_DAY}{_GAP}(of )?{MONTH}{_GAP}{_YEAR}",
        rf"{MONTH}{_GAP}({_DAY}{_GAP})?{_YEAR}",
        rf"{_PART}{_GAP}((of|in) )?(fiscal )?(year )?{_YEAR}",
        rf"{_YEAR}{_GAP}{_PART}",
        rf"{_YEAR}[-_./](?P<month>0\d|1[0-2])(?![\da-z]|-[a-z]\b)",
        rf"{_YEAR}[-/](?P<next>1[3-9]|[2-4]\d)(?![\d/-])",
        rf"{_YEAR}{_GAP}{MONTH}",
        # Not in a version or a code, such as RX2010.
        rf"(?<!\d\.)(?<!^[a-z]{{2}})(?<![^a-z][a-z])(?<![^a-z][a-z]{{2}}){_YEAR}(?!\.\d|[a-z])",
    )
]
_WITHOUT_YEAR = re.compile(rf"{_PART}|(?!^may|(?-i:may)){MONTH}", _ANY_CASE)
_VERSION = re.compile(
    r"(?:(?<![a-z])(?:v|version|release|rev|revision)[ _.-]?(?=\d)|(?<![\d.])(?=\d+\.\d))"
    r"(\d{1,4}(?:\.\d{1,4}){0,3})(?!\d)",
    _ANY_CASE,
)
_NUMBERED_HEADING = re.compile(
    r"\d+(\.\d+)+\.? +[^\W\d]|(section|clause|chapter|article|table|figure|step) ", _ANY_CASE
)
_MAY_HOLD_A_YEAR = re.compile(r"\d{4}|[fF][yY]")


class Period(NamedTuple):
    first: date
    last: date

    def overlaps(self, other: "Period") -> bool:
        return self.first <= other.last and other.first <= self.last

    @property
    def iso(self) -> str:
        """A day, a month or a year. A quarter gives its year, since it may be a fiscal one."""
        days = (self.last - self.first).days
        return self.last.isoformat()[: 10 if days == 0 else 7 if days < 31 else 4]


def take_periods(text: str) -> tuple[list[Period], str]:
    """Returns the periods that the text names with their year, the most exact first, and the rest of it."""
    found = periods_at(text)
    for _, start, end in sorted(found, key=lambda each: -each[1]):
        text = f"{text[:start]} {text[end:]}"
    return [period for period, _, _ in found], text


def periods_at(text: str) -> list[tuple[Period, int, int]]:
    """Returns each with its start and end."""
    found: list[tuple[Period, int, int]] = []

    def take(match: re.Match[str]) -> str:
        with contextlib.suppress(ValueError):
            found.append((_period(match), *match.span()))
            return "\0" * len(match[0])
        return match[0]

    for form in _FORMS:
        if not _MAY_HOLD_A_YEAR.search(text):
            break
        text = form.sub(take, text)
    return found


def period_in(text: str) -> Period | None:
    return next(iter(take_periods(text)[0]), None)


def take_parts_of_year(text: str, year: int) -> tuple[list[Period], str]:
    """Does the same for the quarters and months that stand without a year, as if they were in this one."""
    return [_period(match, year) for match in _WITHOUT_YEAR.finditer(text)], _WITHOUT_YEAR.sub(" ", text)


def take_version(label: str) -> tuple[tuple[int, ...], str]:
    """Returns the numbers of a label's version, if it has one, and the rest of it."""
    if _NUMBERED_HEADING.match(label) or not (match := _VERSION.search(label)):
        return (), label
    return tuple(map(int, match[1].split("."))), _VERSION.sub(" ", label)


def whole_year(year: int) -> Period:
    return _months(year, 1, 12)


def _period(match: re.Match[str], year: int = 0) -> Period:
    parts = {name: value.lower() for name, value in match.groupdict().items() if value}
    year = year or int(parts.get("year") or f"20{parts['short']}")
    if quarter := int(parts.get("quarter", 0)) or _QUARTERS.get(parts.get("ordinal", "")):
        return _months(year, 3 * quarter - 2, 3 * quarter)
    if half := int(parts.get("half", 0)):
        return _months(year, 6 * half - 5, 6 * half)
    if "next" in parts:
        # Where a year such as 2024-25 begins is not known, but the next one must not overlap it.
        return Period(date(year, 7, 1), date(year + 1, 6, 30))
    if "name" not in parts and "month" not in parts:
        return whole_year(year)
    month = _MONTHS.index(parts["name"][:3]) + 1 if "name" in parts else int(parts["month"])
    if "day" in parts:
        return Period(day := date(year, month, int(parts["day"])), day)
    return _months(year, month, month)


def _months(year: int, first: int, last: int) -> Period:
    return Period(date(year, first, 1), date(year, last, calendar.monthrange(year, last)[1]))

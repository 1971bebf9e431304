"""Reads numbers and dates as people write them."""

import calendar
import re
from datetime import datetime

from triton_rag.documents.tables.cells import CURRENCY, FOOTNOTE

# By whether the decimal sign is a comma. A leading zero makes a code, and so do more digits than a float has.
_DIGITS = {
    comma: rf"(?:0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}(?:[{group} '’]\d\d(?=,))*(?:[{group} '’]\d{{3}}){{1,4}})?"
    rf"(?:[{point}]\d+)?(?<=\d)(?:[eE][-+]\d\d?)?"
    for comma, group, point in ((False, ",", "."), (True, ".", ","))
}
_NUMBERS = {
    comma: re.compile(
        rf"([-+−–(]?) ?({CURRENCY})? ?([-−–(]?) ?(?=[\d.,])({digits})"
        rf"(\)?) ?(%|{CURRENCY})?([-)]?) ?{FOOTNOTE}"
    )
    for comma, digits in _DIGITS.items()
}
_PLAIN = {False: str.maketrans("", "", ", '’"), True: str.maketrans(",", ".", ". '’")}

_MONTHS = {
    name.lower(): number
    for number in range(1, 13)
    for name in (calendar.month_name[number], calendar.month_abbr[number])
} | {"sept": 9}
_DAY, _NAME, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,9})\.?", r"(?P<y>\d{4}|\d\d)"
_ZONE = r"(?:Z|UTC|GMT|[-+][\d:]{2,5})"
_TIME = rf"(?:[ T,]+(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)[.\d]*)? ?(?P<half>[ap]m)? ?{_ZONE}?)?"
_ANY_ORDER = [
    r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    r"(?P<y>\d{4})[-/](?P<m>\d\d)",
    r"(?P<m>\d\d?)/(?P<y>\d{4})",
    # No country puts the month first with dots.
    r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4}|(?<=\d\d\.\d\d\.)\d\d)",
    rf"(?:[a-z]+, )?{_DAY}[-/ ]{_NAME},?[-/ ]{_YEAR}",
    rf"(?:[a-z]+, )?{_NAME} {_DAY},? {_YEAR}",
    rf"{_NAME}[- ](?P<y>\d{{4}})",
]
_ONE_ORDER = {
    True: [rf"(?P<d>\d\d?)[-/](?P<m>\d\d?)[-/]{_YEAR}"],
    False: [rf"(?P<m>\d\d?)[-/](?P<d>\d\d?)[-/]{_YEAR}"],
}
_DATES = {
    day_first: [re.compile(form + _TIME, re.IGNORECASE) for form in _ONE_ORDER[day_first] + _ANY_ORDER]
    for day_first in (True, False)
}


def read_number(text: str, comma: bool) -> tuple[str, str] | None:
    """Returns the number written plainly, and its currency or percent sign."""
    if not (found := _NUMBERS[comma].fullmatch(text)):
        return None
    outer, before, inner, digits, closed, after, last = found.groups("")
    if ("(" in (outer, inner)) != (")" in (closed, last)):
        return None
    sign = "-" if (outer + inner + last).strip("+") else ""
    return sign + digits.translate(_PLAIN[comma]), before or after


def read_date(text: str, day_first: bool) -> str | None:
    """Returns ISO 8601, as exact as the text is: a month, a day, or a day and a time with no zone."""
    if not (found := next(filter(None, (form.fullmatch(text) for form in _DATES[day_first])), None)):
        return None
    part = found.groupdict("")
    year = int(part["y"]) + (0 if len(part["y"]) == 4 else 2000 if part["y"] < "50" else 1900)
    month = int(part["m"]) if part["m"].isdecimal() else _MONTHS.get(part["m"].lower(), 0)
    hour, minute, second = (int(part[name] or 0) for name in "HMS")
    hour = hour % 12 + 12 * (part["half"].lower() == "pm") if part["half"] else hour
    try:
        moment = datetime(year, month, int(part.get("d", 1)), hour, minute, second)
    except ValueError:
        return None
    return str(moment)[: 19 if hour or minute or second else 10 if "d" in part else 7]


def fold(text: str) -> str:
    """Text compares without case or spare spaces."""
    return " ".join(text.casefold().split())

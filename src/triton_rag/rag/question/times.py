"""Reads which time a question asks about. The patterns are English, and only ever add a search."""

import re
from datetime import date
from typing import NamedTuple

from triton_rag.text.periods import Period, take_parts_of_year, take_periods, take_version, whole_year

# Without ASCII, a dotless i would match too.
_ANY_CASE = re.IGNORECASE | re.ASCII
# Further back, a number is seldom a year that the documents know.
_YEARS_REMEMBERED = 20
_YEARS_BACK = {
    "next year": -1,
    "this year": 0,
    "last year": 1,
    "a year ago": 1,
    "two years ago": 2,
    "three years ago": 3,
}
_RELATIVE_YEAR = re.compile(rf"(?<!the )\b({'|'.join(_YEARS_BACK)})\b(['’]s)?", _ANY_CASE)
_UNIT = r"(?:year|quarter|month|week|period|report|filing|version|release|edition|meeting|update)"
_LATEST = re.compile(
    r"\b((?<!at the )latest(?! (i|we|you|time|date|day|possible|by)\b)|newest|most recent(ly)?|what'?s new"
    rf"|(current|this)(?= {_UNIT}\b)|last(?= (\w+ )?{_UNIT}\b)"
    r"|((?<=and )|(?<=about )|(?<=it ))(now|today|currently)(?=\W*$)"
    r"|(version|release) is current)\b( (year|quarter|month|period)\b)?",
    _ANY_CASE,
)
_SEVERAL = re.compile(
    rf"\b(over time|(across|over|during|in|to|against) (the |these |all )?(\w+ ){{0,2}}{_UNIT}s"
    rf"|(each|every|by) {_UNIT}|{_UNIT}[ -](on|over|to|by)[ -]{_UNIT})\b",
    _ANY_CASE,
)
_CHANGE = re.compile(
    r"\b((changed|evolved|varied|grown|grew|shr[au]nk|shifted|increased|decreased|declined|history)\b|trend"
    r"|fluctuat|(been|are|were|what)( \w+){0,3} (changes?|shifts?|movements)\b)",
    _ANY_CASE,
)
_SPAN = re.compile(r"\b(from|between|through|since)\b", _ANY_CASE)
_PAST = re.compile(
    r"\b(former(ly)?|previous(ly)?|(the|our|an) old(er)?|archived?|superseded|used to|originally)\b"
    r"|^\W*(who|what|which|how \w+) (was|were)\b",
    _ANY_CASE,
)


class Time(NamedTuple):
    periods: list[Period]
    version: tuple[int, ...]
    latest: bool
    # Whether it draws on each document of a series, as a trend does.
    several: bool
    past: bool
    # The question without the words that say all this.
    rest: str

    @property
    def is_given(self) -> bool:
        return bool(self.periods) or self.latest or self.several


def read_time(text: str, today: date, usual_year: int | None = None) -> Time:
    """`usual_year` is that of a quarter or month which the question names without one."""
    periods, rest = take_periods(text)
    periods += [whole_year(today.year - _YEARS_BACK[m[1].lower()]) for m in _RELATIVE_YEAR.finditer(rest)]
    if year := periods[0].last.year if periods else usual_year:
        parts, rest = take_parts_of_year(rest, year)
        # "March last year" means no more than March.
        periods = parts if parts and periods == [whole_year(year)] else periods + parts
    rest, several = _SEVERAL.subn(" ", _RELATIVE_YEAR.sub(" ", rest))
    rest, latest = _LATEST.subn(" ", rest)
    if periods and (span := _SPAN.search(text)) and (len(periods) > 1 or span[0].lower() == "since"):
        last = max(period.last for period in periods) if len(periods) > 1 else today
        periods, several = [Period(min(periods).first, last)], True
    spread = bool(several) or len(periods) > 1 or not (periods or latest or not _CHANGE.search(text))
    oldest = date(today.year - _YEARS_REMEMBERED, 1, 1)
    past = spread or bool(_PAST.search(text)) or any(oldest < period.last < today for period in periods)
    past &= spread or not latest
    return Time(periods, take_version(rest)[0], bool(latest), spread, past, " ".join(rest.split()))


def is_trend(text: str, today: date) -> bool:
    """Whether it asks about all of a series, and names no periods of its own."""
    return (time := read_time(text, today)).several and not time.periods

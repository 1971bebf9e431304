"""Compares ISO dates and times by what they mean, where their spelling would give the wrong order."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

_ISO = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[Tt ](\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([Zz]|[-+]\d\d(?::?\d\d)?)?)?"
)
_FIRST_INSTANT = datetime.min.replace(tzinfo=UTC)


class Moment(NamedTuple):
    """A day, or a time on that day."""

    # As written, so in the value's own time zone.
    day: str
    # Since the start of year 1. A time without a zone counts as UTC, and a day as its first instant.
    instant: timedelta
    has_time: bool

    def measure(self, other: "Moment") -> str | timedelta:
        """`other`, as precisely as this moment is given: a day stands for all of its times."""
        return other.instant if self.has_time else other.day

    def nearby_days(self) -> list[str]:
        """The days on which a value equal to this moment can be written, in any time zone."""
        if not self.has_time:
            return [self.day]
        ordinals = range(max(1, self.instant.days), min(self.instant.days + 2, date.max.toordinal()) + 1)
        return [date.fromordinal(ordinal).isoformat() for ordinal in ordinals]


def parse_moment(value: object) -> Moment | None:
    """None unless the value is a whole ISO date, with or without a time."""
    if not (isinstance(value, str) and (match := _ISO.fullmatch(value))):
        return None
    day, time, zone = match.groups()
    try:
        parsed = datetime.fromisoformat(f"{day}T{time or '00:00'}{(zone or 'Z').upper()}")
    except ValueError:
        return None
    return Moment(day, parsed - _FIRST_INSTANT, time is not None)

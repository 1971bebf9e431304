"""The time and place of a meeting, which a mail program shows above the invitation's text."""

import io
import re
import struct
from collections.abc import Iterator
from datetime import date, datetime, timedelta

import olefile
from icalendar import Calendar
from oxmsg import Message

from triton_rag.documents.tree import Paragraph

_KINDS = {"CANCEL": "Cancelled", "REPLY": "Reply to invitation", "COUNTER": "New time proposed"}
# Outlook's properties of an appointment. Each file has a table that gives them numbers of its own.
_NAMED_PROPERTIES = "__nameid_version1.0/__substg1.0_00030102"
_PLACE, _START, _END, _REPEATS = 0x8208, 0x820D, 0x820E, 0x8232


def calendar_events(text: str) -> Iterator[Paragraph]:
    calendar = Calendar.from_ical(
        re.sub(r"[ \t]+(?=\n\S|\s*\Z)", "", text)
    )  # Editors leave spaces at line ends.
    for event in calendar.events:
        is_off = str(event.get("STATUS", "")).upper() == "CANCELLED"
        start, end = (event.start, event.end) if "DTSTART" in event else (None, None)
        if end and not isinstance(end, datetime):  # A whole day ends when the next begins.
            end -= timedelta(days=1)
        kind = _KINDS.get("CANCEL" if is_off else str(calendar.get("METHOD", "")).upper(), "Invitation")
        rule = ", ".join(each.to_ical().decode() for each in event.rrules)
        yield _event(f"{kind}: {event.get('SUMMARY', '')}", start, end, rule, event.get("LOCATION"))


def outlook_event(data: bytes, message: Message) -> Iterator[Paragraph]:
    if not message.message_class.startswith(("IPM.Appointment", "IPM.Schedule.Meeting")):
        return
    with olefile.OleFileIO(io.BytesIO(data)) as file:
        table = file.openstream(_NAMED_PROPERTIES).read() if file.exists(_NAMED_PROPERTIES) else b""
    keys = {name: 0x8000 + number for name, _, number in struct.iter_unpack("<IHH", table)}
    start, end = (message.properties.date_prop_value(keys.get(name, 0)) for name in (_START, _END))
    rule, place = (message.properties.str_prop_value(keys.get(name, 0)) for name in (_REPEATS, _PLACE))
    kind = _KINDS["CANCEL"] if message.message_class.endswith("Canceled") else "Invitation"
    yield _event(f"{kind}: {message.subject}", start, end, rule, place)


def _event(name: str, start: date | None, end: date | None, rule: str | None, place: str | None) -> Paragraph:
    when = " to ".join(dict.fromkeys(_time(each) for each in (start, end) if each))
    facts = {"When": when, "Repeats": rule, "Where": place}
    return Paragraph("\n".join([name, *(f"{label}: {fact}" for label, fact in facts.items() if fact)]))


def _time(moment: date) -> str:
    """In the organizer's zone."""
    return moment.strftime("%A %Y-%m-%d %H:%M %Z" if isinstance(moment, datetime) else "%A %Y-%m-%d").strip()

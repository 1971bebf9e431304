"""Reads what a PDF says of itself: its title, and when it was made."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import pypdfium2 as pdfium

from triton_rag.documents.draft import DocumentDraft

# A serial number, a hash, a path, or a working name such as `rpt_final_v2`.
_CODE = re.compile(r"[\W\d]*|\S*(?:_|\d{5})\S*|[\da-f-]{12,}|(?:[a-z]:\\|/|\w+://).*", re.IGNORECASE)
# D:YYYYMMDDHHmmSS+HH'mm', which may end early.
_DATE = re.compile(r"(?:D:)?(\d{8})((?:\d\d){0,3})([-+]\d\d)?'?(\d\d)?")


def read_properties(pdf: pdfium.PdfDocument, draft: DocumentDraft) -> None:
    with suppress(UnicodeError):
        if not _CODE.fullmatch(title := pdf.get_metadata_value("Title").strip()):
            draft.suggest_title(title)
    with suppress(ValueError, OverflowError):
        if date := _DATE.match(pdf.get_metadata_value("CreationDate")):
            day, time, hours, minutes = date.groups("00")
            created = datetime.fromisoformat(f"{day}T{time:0<6}{hours:+>3}:{minutes}").astimezone(UTC)
            draft.metadata["created"] = created.isoformat().replace("+00:00", "Z")

"""Judges the title and the date that a file gives for itself, which programs often fill in unasked."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any

CREATED, SAVED = "created", "saved"

_PLACEHOLDER = re.compile(
    r"\W*(untitled.*|anonymous|unknown|none|null|(no |document |presentation )?title|blank|normal|default"
    r"|(new )?(microsoft )?(word |powerpoint[ -]?)?"
    r"(do[ck]ument|pr[eéä]sentation|workbook|(book|sheet|slide)(?= ?\d))( powerpoint)? ?\d*)\W*"
    r"|microsoft (word|powerpoint|excel) - .*"
    r"|.*\.(do[ct][xm]?|p[op]tx?|xl[st]x?|od[tsp]|pdf|dvi|tex|indd|qxd|rtf)",
    re.IGNORECASE,
)
# A serial number, a hash, a path, or a working name such as `rpt_final_v2`.
_CODE = re.compile(r"[\W\d]*|\S*(?:_|\d{5})\S*|[\da-f-]{12,}|(?:[a-z]:\\|/|\w+://).*", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]{3,}")
_TEMPLATE = re.compile(r"template|vorlage|modèle|plantilla", re.IGNORECASE)
# How much of a document's start is searched for the words of its title.
_OPENING_CHARS = 20_000
# The dates of the blank files that Office, python-docx and python-pptx start from.
_TEMPLATE_DATES = {
    *("1996-10-14T23:33:28Z", "1996-10-08T23:32:33Z", "1996-12-17T01:32:42Z", "2006-08-16T00:00:00Z"),
    *("2006-09-16T00:00:00Z", "2015-06-05T18:17:20Z", "2015-06-05T18:19:34Z", "2013-01-27T09:14:16Z"),
    "2013-12-23T23:15:00Z",
}
# Clocks that were never set start in 1980 or before.
_FIRST_YEAR = 1981
# In these, a person wrote the file's own dates too, as front matter or in a record.
_TYPED_METADATA = ("md", "markdown", "mdx", "txt", "text", "rst", "adoc", "asciidoc", "jsonl", "ndjson")


def is_placeholder(title: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(title))


def is_own_title(title: str, file_name: str, text: str) -> bool:
    """A title property outlives its file, in each one that is made from it. Its words then are not there."""
    seen = f"{file_name} {text[:_OPENING_CHARS]}".casefold()
    if is_placeholder(title) or _CODE.fullmatch(title):
        return False
    if _TEMPLATE.search(title) and title.casefold() not in seen:
        return False
    words = _WORD.findall(title.casefold()) or [title.casefold()]
    return 2 * sum(word in seen for word in words) >= len(words)


def dates_set_by_hand(of_file: dict[str, Any]) -> dict[str, Any]:
    """Those of a sidecar, which count above what a program wrote into the file."""
    is_typed = of_file.get("file_type") in _TYPED_METADATA
    return {} if is_typed else {key: of_file[key] for key in (CREATED, SAVED) if key in of_file}


def own_date(value: datetime | str | None) -> str | None:
    """In ISO 8601, and in UTC if the zone is known. None for what cannot be the file's own."""
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat((value or "").strip())
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
    text = moment.isoformat(timespec="seconds").replace("+00:00", "Z").removesuffix("T00:00:00")
    is_possible = moment.year >= _FIRST_YEAR and moment.date() <= date.today() + timedelta(days=1)
    # LibreOffice drops the zone when it saves such a file again.
    return text if is_possible and moment.strftime("%Y-%m-%dT%H:%M:%SZ") not in _TEMPLATE_DATES else None

"""JSON Lines: one document a line, read a line at a time."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO, TypeVar

import chardet

from triton_rag.documents.cleaning import clean, one_line
from triton_rag.documents.metadata import GROUPS, BadMetadata, checked, may_hold_groups
from triton_rag.documents.model import Document, EmptyFile, LostLine, Problem, TextlessRecord, cannot_read
from triton_rag.settings.documents import DocumentSettings

_SAMPLE_BYTES = 1 << 20
_PADDING = "\ufeff\0\x1a \t\n"
# Not strict, so that a raw tab or control character inside a string does not cost the record.
_DECODER = json.JSONDecoder(strict=False)

# A line's number, and its text unless that is over the limit.
Line = tuple[int, str | None]
_Item = TypeVar("_Item")


class _BadRecord(Exception):
    pass


def numbered_lines(path: Path, settings: DocumentSettings) -> Iterator[Line]:
    try:
        with _open_text(path) as stream:
            yield from enumerate(_lines(stream, settings.max_file_mb << 20), 1)
    except OSError as error:
        raise cannot_read(error) from None


def read_records(
    file_id: str, lines: Iterable[Line], settings: DocumentSettings
) -> Iterator[Document | Problem]:
    """Yields a document for each good line, and a problem with the id `file:line` for each bad one."""
    for number, line in lines:
        place = f"{file_id}:{number}"
        if line is None:
            yield LostLine(place, f"too large: over {settings.max_file_mb} MB; raise documents.max_file_mb")
        elif line := line.strip(_PADDING):
            try:
                yield from _read_record(line, place)
            except _BadRecord as error:
                yield Problem(place, str(error))


def require_records(items: Iterable[_Item]) -> Iterator[_Item]:
    """Passes on all that a file gave, and then raises if that was only problems."""
    usable = False
    for item in items:
        usable |= not isinstance(item, Problem)
        yield item
    if not usable:
        raise EmptyFile('no text: no line is a record such as {"_id": "a", "text": "..."}')


def record_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yields the id and the line of each record, as it is written."""
    with _open_text(path) as stream:
        for line in filter(None, (each.strip(_PADDING) for each in stream)):
            yield from ((item.id, line) for item in _read_record(line, "") if isinstance(item, Document))


def _open_text(path: Path) -> TextIO:
    with path.open("rb") as raw:
        found = chardet.detect(
            raw.read(_SAMPLE_BYTES), max_bytes=_SAMPLE_BYTES, encoding_era=chardet.EncodingEra.MODERN_WEB
        )
    # Only the start is looked at, and the first accent may come after it.
    encoding = "utf-8" if found["encoding"] in ("ascii", None) else found["encoding"]
    return path.open(encoding=encoding, errors="replace")


def _lines(stream: TextIO, limit: int) -> Iterator[str | None]:
    """Yields each line, or None for one that is over the limit."""
    while line := stream.readline(limit + 1):
        fits = len(line) <= limit or line.endswith("\n")
        while not fits and line and not line.endswith("\n"):
            line = stream.readline(_SAMPLE_BYTES)
        yield line if fits else None


def _read_record(line: str, place: str) -> Iterator[Document | Problem]:
    try:
        record = _DECODER.decode(line)
    except (ValueError, RecursionError) as error:
        yield LostLine(place, f"not valid JSON: {getattr(error, 'msg', error)}")
        return
    if not isinstance(record, dict):
        raise _BadRecord("not a JSON object; write one object a line")
    record_id = _id(record)
    fault = None
    try:
        metadata = _metadata(record)
    except BadMetadata as error:
        metadata, fault = {GROUPS: []}, error
    text = record.get("text")
    if not isinstance(text, str) or not (text := clean(text)).strip():
        cause = ": it is blank" if isinstance(text, str) else '; "text" must be a string'
        yield TextlessRecord(place, f"record {record_id!r} has no text{cause}", record_id, metadata)
        return
    if fault:
        yield Problem(place, f"record {record_id!r}: {fault}")
    yield Document(record_id, one_line(str(record.get("title") or "")), text, metadata)


def _id(record: dict[str, Any]) -> str:
    value = record.get("id") if record.get("_id") is None else record["_id"]
    if isinstance(value, float) and value.is_integer():  # As data frames write whole numbers.
        value = int(value)
    if type(value) not in (str, int) or not (record_id := clean(str(value))).strip():
        raise _BadRecord('no id; "_id" or "id" must be a string or a whole number')
    return record_id


def _metadata(record: dict[str, Any]) -> dict[str, Any]:
    metadata = {} if record.get("metadata") in (None, "") else checked(record["metadata"])
    # Ignoring permissions because they are one level too high would show the record to everyone.
    misplaced = {key: value for key, value in record.items() if key != "metadata" and may_hold_groups(key)}
    groups = checked(misplaced).get(GROUPS) if misplaced else None
    return metadata if groups is None else {GROUPS: groups} | metadata

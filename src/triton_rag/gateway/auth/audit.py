"""Writes the audit log, which records the documents that each key was shown."""

import logging
import os
from typing import IO

import msgspec

from triton_rag.errors import Unavailable
from triton_rag.gateway.auth.keys import timestamp

_FORMAT = 1
_log = logging.getLogger(__name__)


class _Source(msgspec.Struct):
    doc_id: str


class _Explanation(msgspec.Struct):
    candidates: list[_Source] = []


class _Details(msgspec.Struct):
    closest: list[_Source] = []
    explain: _Explanation = msgspec.field(default_factory=_Explanation)


def open_log(file: str) -> IO[bytes]:
    return os.fdopen(os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab")


def documents_shown(sources: str | None, details: str | None) -> list[str]:
    """Returns the id of every document that is named as a source, as close, or in an explanation."""
    more = msgspec.json.decode(details or "{}", type=_Details)
    shown = [
        *msgspec.json.decode(sources or "[]", type=list[_Source]),
        *more.closest,
        *more.explain.candidates,
    ]
    return list(dict.fromkeys(each.doc_id for each in shown))


def record(
    file: str, request_id: str, key: str | None, route: str, collection: str, shown: list[str]
) -> None:
    """Appends one entry, or raises so that the documents are not shown.

    The file is opened for each entry, so that it can be rotated.
    """
    entry = {
        "format": _FORMAT,
        "time": timestamp(),
        "request_id": request_id,
        "key": key,
        "route": route,
        "collection": collection,
        "documents": shown,
    }
    try:
        with open_log(file) as log:
            log.write(msgspec.json.encode(entry) + b"\n")
    except OSError as error:
        _log.error("Cannot write the audit log: %s", error)
        raise Unavailable("the gateway cannot write its audit log") from None

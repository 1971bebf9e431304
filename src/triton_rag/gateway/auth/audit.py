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


def open_log(file: str) -> IO[bytes]:
    return os.fdopen(os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab")


def record(file: str, request_id: str, key: str | None, route: str, collection: str, sources: str) -> None:
    """Appends one entry, or raises so that the documents are not shown.

    The file is opened for each entry, so that it can be rotated.
    """
    shown = dict.fromkeys(source.doc_id for source in msgspec.json.decode(sources, type=list[_Source]))
    entry = {
        "format": _FORMAT,
        "time": timestamp(),
        "request_id": request_id,
        "key": key,
        "route": route,
        "collection": collection,
        "documents": list(shown),
    }
    try:
        with open_log(file) as log:
            log.write(msgspec.json.encode(entry) + b"\n")
    except OSError as error:
        _log.error("Cannot write the audit log: %s", error)
        raise Unavailable("the gateway cannot write its audit log") from None

"""Writes the audit log, which records the documents that each caller was shown or changed."""

import errno
import logging
import os
import threading
from collections.abc import Iterator, Sequence
from typing import IO, Any, Literal

import msgspec

from triton_rag.errors import Unavailable
from triton_rag.gateway.auth.caller import Caller
from triton_rag.gateway.auth.keys import timestamp
from triton_rag.rag.model import Step
from triton_rag.text.controls import escape_controls

Action = Literal["read", "list", "put", "delete", "delete_collection"]

# A line of format 1 has no `user` or `action`.
_FORMAT = 2
_log = logging.getLogger(__name__)


class _Source(msgspec.Struct):
    doc_id: str
    collection: str | None = None


class _Explanation(msgspec.Struct):
    candidates: list[_Source] = []


class _Details(msgspec.Struct):
    closest: list[_Source] = []
    steps: list[Step] = []
    explain: _Explanation = msgspec.field(default_factory=_Explanation)


class AuditLog:
    """Appends to the file, if there is one. It is opened for each entry, so that it can be rotated."""

    def __init__(self, file: str | None) -> None:
        self._file = file
        # Writes are recorded from other threads than reads.
        self._appending = threading.Lock()

    def record(
        self,
        caller: Caller,
        request_id: str,
        route: str,
        collection: str,
        documents: Sequence[str],
        action: Action = "read",
        **more: Any,
    ) -> None:
        """Appends one entry, or raises so that the documents are not shown or changed."""
        if not self._file:
            return
        entry = {
            "format": _FORMAT,
            "time": timestamp(),
            "request_id": request_id,
            "key": caller.key,
            "user": caller.user,
            "action": action,
            "route": route,
            "collection": collection,
            "documents": documents,
        } | more
        try:
            with self._appending, open_log(self._file) as log:
                _append(log, f"{escape_controls(msgspec.json.encode(entry).decode())}\n".encode())
        except OSError as error:
            _log.error("Cannot write the audit log: %s", error)
            raise Unavailable("the gateway cannot write its audit log") from None


def open_log(file: str) -> IO[bytes]:
    return os.fdopen(os.open(file, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "ab", buffering=0)


def _append(log: IO[bytes], line: bytes) -> None:
    """Writes the whole line or none of it. Half a line that a crash left behind is ended first."""
    size = os.fstat(log.fileno()).st_size
    if size and os.pread(log.fileno(), 1, size - 1) != b"\n":
        line = b"\n" + line
    if (written := log.write(line)) < len(line):
        log.truncate(log.tell() - written)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def steps_taken(outputs: dict[str, str], collection: str) -> Iterator[tuple[str, list[str]]]:
    """Yields each step's tool, and the documents that it read. Its query would give the question away."""
    steps = msgspec.json.decode(outputs.get("details", "{}"), type=_Details).steps
    # A table's name is shown as its step starts, and the caller may leave before the details.
    if "step" in outputs and (started := msgspec.json.decode(outputs["step"], type=Step)).doc_id:
        steps = [started]
    for step in (each for each in steps if each.collection in (None, collection)):
        read = [each["doc_id"] for each in step.documents if each["collection"] == collection]
        yield step.tool, [step.doc_id] if step.doc_id else read


def documents_shown(sources: str | None, details: str | None, collection: str) -> list[str]:
    """Returns the id of each of a collection's documents that is a source, is close, or is explained."""
    more = msgspec.json.decode(details or "{}", type=_Details)
    shown = [
        *msgspec.json.decode(sources or "[]", type=list[_Source]),
        *more.closest,
        *more.explain.candidates,
    ]
    return list(dict.fromkeys(each.doc_id for each in shown if each.collection in (None, collection)))

"""A child process that reads files, so that a parser that hangs or crashes costs only one of them."""

import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import msgspec

from triton_rag.documents.memory import MemoryBudget, budget_size
from triton_rag.documents.model import Document, EmptyFile, LockedFile, Problem, SourceFile, UnreadableFile
from triton_rag.documents.reading import read_file
from triton_rag.errors import RagError
from triton_rag.settings.documents import DocumentSettings

# Libraries reserve memory, as for threads, that they never use.
_RESERVED_BYTES = 2 << 30
_REFUSALS = {kind.__name__: kind for kind in (EmptyFile, LockedFile)}


class _Request(msgspec.Struct, array_like=True):
    path: bytes
    id: str
    size: int


class _Reply(msgspec.Struct, array_like=True):
    problems: list[Problem] = []
    documents: list[Document] = []
    refusal: str | None = None
    refused_metadata: dict[str, Any] = {}
    refusal_kind: str = ""


class CrowdedOut(Exception):
    """The parser was stopped because all of them together needed too much memory. The file may be fine."""


class Worker:
    """Reads one file at a time. After a crash it is no longer `alive`."""

    def __init__(self, settings: DocumentSettings, budget: MemoryBudget) -> None:
        self._seconds, self._budget = settings.parse_seconds, budget
        arguments = [settings.model_dump_json(exclude_defaults=True), *map(str, settings.gpus)]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Ctrl-C is for the parent, which then stops its workers.
            start_new_session=True,
        )
        self._usage = budget.add(self._process.pid)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def read(self, file: SourceFile, *, with_priority: bool = False) -> list[Document | Problem]:
        assert self._process.stdin and self._process.stdout
        with self._budget.watching(self._usage, with_priority):
            with suppress(BrokenPipeError):
                _send(self._process.stdin, _Request(os.fsencode(file.path), file.id, file.size))
            message = _receive(self._process.stdout)
        if message is None:
            raise self._cause_of_death()
        reply = msgspec.msgpack.decode(message, type=_Reply)
        if reply.refusal is not None:
            raise _REFUSALS.get(reply.refusal_kind, UnreadableFile)(reply.refusal, reply.refused_metadata)
        return [*reply.problems, *reply.documents]

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._budget.remove(self._usage)
        with suppress(BrokenPipeError), self._process:
            self.kill()

    def _cause_of_death(self) -> Exception:
        self._budget.remove(self._usage)
        status = self._process.wait()
        if self._usage.crowded_out:
            return CrowdedOut()
        if self._usage.too_large:
            return UnreadableFile(
                f"too large: parsing it takes over {self._budget.for_one >> 20} MB of memory; "
                "split it, or give the machine or container more"
            )
        if status == -signal.SIGALRM:
            return UnreadableFile(
                f"took over {self._seconds:g} s to parse; split it or raise documents.parse_seconds"
            )
        if status < 0:
            return UnreadableFile(f"corrupt or too large: the parser crashed ({signal.strsignal(-status)})")
        return RagError("the parsing process failed with the error above; check the installation")


def _send(pipe: IO[bytes], message: msgspec.Struct) -> None:
    body = msgspec.msgpack.encode(message)
    pipe.write(len(body).to_bytes(8))
    pipe.write(body)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes | None:
    size = int.from_bytes(pipe.read(8))
    body = pipe.read(size)
    return body if size and len(body) == size else None


def _answer(request: _Request, settings: DocumentSettings) -> _Reply:
    file = SourceFile(Path(os.fsdecode(request.path)), request.id, request.size, mtime_ns=0)
    try:
        items = list(read_file(file, settings))
    except UnreadableFile as error:
        cause = str(error).encode(errors="replace").decode()
        return _Reply(refusal=cause, refused_metadata=error.metadata, refusal_kind=type(error).__name__)
    except MemoryError:
        return _Reply(refusal="too large: the parser ran out of memory")
    return _Reply(
        [item for item in items if isinstance(item, Problem)],
        [item for item in items if isinstance(item, Document)],
    )


def _limit_memory() -> None:
    """One stray cell in a sheet's far corner asks for gigabytes, faster than the budget looks."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (budget_size() + _RESERVED_BYTES, hard))


def _serve(settings: DocumentSettings) -> None:
    _limit_memory()
    # Whatever a library prints must stay out of the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # The default action ends the process even inside native code, and even if the parent is gone.
    for number in (signal.SIGALRM, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    while message := _receive(sys.stdin.buffer):
        signal.setitimer(signal.ITIMER_REAL, settings.parse_seconds)
        reply = _answer(msgspec.msgpack.decode(message, type=_Request), settings)
        signal.setitimer(signal.ITIMER_REAL, 0)
        _send(replies, reply)


if __name__ == "__main__":
    _serve(DocumentSettings.model_validate_json(sys.argv[1]).on(tuple(map(int, sys.argv[2:]))))

"""Keeps all the parsers of this process, together, within one budget of memory.

It watches what they really use. A limit for each would be small, and would count reserved memory too.
"""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from io import FileIO

from triton_rag.machine import memory_limit

_PAGE = os.sysconf("SC_PAGE_SIZE")
_LOOK_SECONDS = 0.02
# The rest is for small files, which go on beside a large one.
_SHARE_OF_ONE = 0.8


@dataclass(eq=False)
class Usage:
    """One parser's process, and why it was killed, if it was."""

    pid: int
    # In bytes, when it was last measured.
    size: int = 0
    has_priority: bool = False
    too_large: bool = False
    crowded_out: bool = False


class MemoryBudget:
    def __init__(self, size: int) -> None:
        self.size, self.for_one = size, int(size * _SHARE_OF_ONE)
        # Whoever holds this may parse with priority, so that one of several large files always gets through.
        self.turn = threading.Lock()
        self._parsers: set[Usage] = set()
        self._busy, self._changed = 0, threading.Condition()
        threading.Thread(target=self._watch, name="parsers' memory", daemon=True).start()

    def add(self, pid: int) -> Usage:
        with self._changed:
            self._parsers.add(usage := Usage(pid))
        return usage

    def remove(self, usage: Usage) -> None:
        """Is called before the process is reaped, after which its id may be another's."""
        with self._changed:
            self._parsers.discard(usage)

    @contextmanager
    def watching(self, usage: Usage, with_priority: bool) -> Iterator[None]:
        with self._changed:
            usage.has_priority = with_priority
            self._busy += 1
            self._changed.notify()
        try:
            yield
        finally:
            with self._changed:
                usage.has_priority = False
                self._busy -= 1

    def _watch(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._busy)
                parsers = list(self._parsers)
            # Without the lock, which each job needs.
            for parser in parsers:
                parser.size = sum(map(_private_bytes, _family(parser.pid)))
            with self._changed:
                self._enforce()
            time.sleep(_LOOK_SECONDS)

    def _enforce(self) -> None:
        used = {parser: parser.size for parser in self._parsers}
        total = sum(used.values())
        for parser in sorted(used, key=used.__getitem__, reverse=True):
            parser.too_large = used[parser] > self.for_one
            parser.crowded_out = not parser.too_large and not parser.has_priority and total > self.size
            if parser.too_large or parser.crowded_out:
                total -= used[parser]
                self._parsers.remove(parser)
                for pid in _family(parser.pid):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)


def budget_size() -> int:
    """The other half is for the encoder and, with uploads, the server."""
    return memory_limit() // 2


def shared_budget() -> MemoryBudget:
    with _making:
        return _budget_of(budget_size())


_making, _budget_of = threading.Lock(), cache(MemoryBudget)


def _family(pid: int) -> list[int]:
    """A parser may start LibreOffice. psutil would read every process of the machine to find it."""
    children = _numbers(f"/proc/{pid}/task/{pid}/children")
    return [pid, *(member for child in children for member in _family(child))]


def _private_bytes(pid: int) -> int:
    _, resident, shared, *_ = _numbers(f"/proc/{pid}/statm") or (0, 0, 0)
    return (resident - shared) * _PAGE


def _numbers(file: str) -> list[int]:
    """Is called thousands of times a second, so it does without `Path` and buffers."""
    with suppress(OSError), FileIO(file) as stream:
        return list(map(int, stream.read(_PAGE).split()))
    return []

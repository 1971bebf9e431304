"""Keeps a standard error that nobody reads from stopping the server."""

import atexit
import contextlib
import os
import queue
import threading

_LINES_KEPT = 10_000
_FLUSH_SECONDS = 2


def never_block_on_standard_error() -> None:
    """From now on, lines wait in memory for a slow reader. When too many wait, new ones are dropped."""
    target, (source, entry) = os.dup(2), os.pipe()
    os.dup2(entry, 2)
    os.close(entry)
    lines: queue.Queue[bytes] = queue.Queue(_LINES_KEPT)
    writer = threading.Thread(target=_write, args=(lines, target), name="stderr-out", daemon=True)
    writer.start()
    threading.Thread(target=_collect, args=(source, lines), name="stderr-in", daemon=True).start()

    @atexit.register
    def flush() -> None:
        # This closes the pipe, which ends both threads once they have passed everything on.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        writer.join(_FLUSH_SECONDS)


def _collect(source: int, lines: queue.Queue[bytes]) -> None:
    dropped = 0
    with os.fdopen(source, "rb") as pipe:
        for line in pipe:
            notice = f"{dropped} lines are missing here, because the log was not read\n" if dropped else ""
            try:
                lines.put_nowait(notice.encode() + line)
                dropped = 0
            except queue.Full:
                dropped += 1
    lines.put(b"")


def _write(lines: queue.Queue[bytes], target: int) -> None:
    while line := lines.get():
        # If the reader has gone or its disk is full, the line is lost.
        with contextlib.suppress(OSError):
            os.write(target, line)

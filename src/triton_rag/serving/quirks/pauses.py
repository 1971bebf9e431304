"""Notices when a step's process was paused, and keeps the step silent until the watchdog has had a look.

Triton gives up on a step that misses its heartbeat. If that step then replies, Triton reads the reply for the
next request, from memory that is being reused. It may hold nonsense, or parts of two callers' answers.
"""

import os
import threading
import time
from typing import IO

# In this time after a pause, the watchdog stops a Triton that has given up on a step.
DOUBT_SECONDS = 2
_TICK_SECONDS = 0.1
# Missing a heartbeat takes a pause of 0.7 s or more.
_PAUSE_SECONDS = 0.6


class Pauses:
    """Keeps the end of this process's latest pause as the modification time of `mark`."""

    def __init__(self, mark: IO[bytes]) -> None:
        self._mark, self._lock = mark, threading.Lock()
        self._ticked, self._doubt_ends = time.time(), 0.0

    def watch(self) -> None:
        threading.Thread(target=self._keep_ticking, name="pauses", daemon=True).start()

    def wait_out(self) -> None:
        """Returns at once, unless this process has just been paused."""
        while self._tick():
            time.sleep(_TICK_SECONDS)

    def _keep_ticking(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            self._tick()

    def _tick(self) -> bool:
        """Returns whether the latest pause is still in doubt."""
        with self._lock:
            # Triton times its steps by the wall clock, so a jump of that clock counts as a pause.
            before, self._ticked = self._ticked, time.time()
            if self._ticked - before > _PAUSE_SECONDS:
                os.utime(self._mark.fileno())
                self._doubt_ends = time.monotonic() + DOUBT_SECONDS
            return time.monotonic() < self._doubt_ends

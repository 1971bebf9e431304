"""Notices that this process was paused, as by a VM's migration, swapping or a CPU quota."""

import math
import threading
import time

TICK_SECONDS = 0.1
# Missing Triton's heartbeat takes a pause of 0.7 s or more.
_PAUSE_SECONDS = 0.6


class PauseClock:
    """Someone has to call `last_pause` every `TICK_SECONDS`, as the thread of `keep_ticking` does."""

    def __init__(self) -> None:
        self._lock, self._ticked, self._ended = threading.Lock(), time.time(), -math.inf

    def keep_ticking(self) -> None:
        def tick() -> None:
            while True:
                time.sleep(TICK_SECONDS)
                self.last_pause()

        threading.Thread(target=tick, name="pauses", daemon=True).start()

    def last_pause(self) -> float:
        """Returns when the latest pause ended, by `time.monotonic`. One that ended just now counts too."""
        with self._lock:
            # Triton times its steps by the wall clock, so a jump of that clock counts as a pause.
            before, self._ticked = self._ticked, time.time()
            if self._ticked - before > _PAUSE_SECONDS:
                self._ended = time.monotonic()
            return self._ended

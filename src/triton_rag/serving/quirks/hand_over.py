"""Makes sure that a step's reply reaches the request that it answers, and no other.

Triton matches what `execute` returns to its requests by position alone. It gives up on a step that misses
its heartbeat, and if that step then returns after all, the next requests get what it returned. No check
before the return can rule that out, since the pause may come right after the check.

So `execute` returns nothing. The replies go through each request's own response sender, once Triton has
taken the return. If the step was paused meanwhile, it first learns whether Triton gave up, and if so it ends.
"""

import contextlib
import logging
import math
import os
import threading
import time
import weakref
from collections.abc import Callable

from triton_rag.serving.quirks.pauses import TICK_SECONDS, PauseClock

log = logging.getLogger(__name__)

# Triton gives up as soon as it runs again, and has counted that long before this.
_COUNTED_SECONDS = 1
_RECOUNT_SECONDS = 10
_ATTEMPTS = 100


class HandOver:
    """`count_failures` returns how many of the model's requests Triton's backend has failed."""

    def __init__(self, count_failures: Callable[[], int], before_exit: Callable[[], None]) -> None:
        self._count_failures, self._before_exit = count_failures, before_exit
        self._clock, self._lock = PauseClock(), threading.Lock()
        self._failures, self._cleared = 0, -math.inf
        self._clock.keep_ticking()
        threading.Thread(target=self._keep_counting, name="failures", daemon=True).start()

    def after_return(self, request: object, reply: Callable[[], None]) -> None:
        """Calls `reply` on the stub's main thread, before its next batch.

        The stub drops its requests right after Triton has answered the return (`Stub::ProcessRequests`).
        So nothing else may keep `request`, not even the frame of a traceback.
        """
        weakref.finalize(request, self._reply_if_safe, reply).atexit = False

    def wait_until_safe(self) -> None:
        """Returns at once, unless the process has just been paused. If Triton gave up, it never returns."""
        attempts = 0
        while self._clock.last_pause() > self._cleared:
            time.sleep(TICK_SECONDS)
            if not self._judge() and (attempts := attempts + 1) > _ATTEMPTS:
                self._exit("this step was paused, and Triton's metrics port does not answer")

    def _reply_if_safe(self, reply: Callable[[], None]) -> None:
        self.wait_until_safe()
        reply()

    def _keep_counting(self) -> None:
        """Triton also fails a malformed request, which must not be blamed on a much later pause."""
        while True:
            time.sleep(_RECOUNT_SECONDS)
            self._judge()

    def _judge(self) -> bool:
        """Clears the latest pause, or ends the process. Returns False if Triton cannot be asked."""
        with self._lock, contextlib.suppress(OSError):
            paused = self._clock.last_pause()
            if time.monotonic() - paused >= _COUNTED_SECONDS:
                failures = self._count_failures()
                if self._clock.last_pause() == paused:
                    if paused > self._cleared and failures > self._failures:
                        self._exit("this step was paused for over a second, and Triton gave up on it")
                    self._failures, self._cleared = failures, paused
            return True
        return False

    def _exit(self, cause: str) -> None:
        try:
            log.error(cause)
            self._before_exit()
        finally:
            os._exit(1)

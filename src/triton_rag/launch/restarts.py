"""Restarts Triton after each fault, ever later, and gives up on a crash loop."""

import sys
import time
from collections.abc import Callable

from triton_rag.errors import RagError
from triton_rag.launch.server import Server
from triton_rag.launch.watchdog import LOOK_SECONDS, Fault
from triton_rag.processes import restart_delay
from triton_rag.serving.quirks.pauses import PauseClock

_REPORT_SECONDS = 10
_NEAR_PAUSE_SECONDS = 10


def say(message: str) -> None:
    # One write, so that a line of the gateway's cannot come before the line break.
    print(f"{message}\n", end="", file=sys.stderr, flush=True)


def keep_serving(server: Server, interrupted: Callable[[], bool]) -> bool:
    """Restarts Triton after each fault, until a signal. Returns whether it is serving then."""
    settings, failures, clock = server.pipeline.server, 0, PauseClock()
    clock.keep_ticking()
    while True:
        began = time.monotonic()
        while not (fault := server.find_fault()):
            if _sleep(LOOK_SECONDS, interrupted):
                return True
        failures = 0 if time.monotonic() - began >= settings.stable_seconds else failures
        failed_starts, began = 0, time.monotonic() - _NEAR_PAUSE_SECONDS
        while fault:
            # Triton can crash on what a pause leaves behind, and a start can fail for one.
            if clock.last_pause() > began:
                fault = fault._replace(
                    cause=f"after a pause of the whole server, {fault.cause}", from_pause=True
                )
            delay = 0.0
            if not fault.from_pause:
                if failures >= settings.restart_limit:
                    server.halt(fault, interrupted)
                    raise RagError(f"gave up after {failures} restarts (server.restart_limit): {fault.cause}")
                delay, failures = restart_delay(failures) if failures else 0, failures + 1
            say(f"Restarting Triton in {delay:g} s: {fault.cause}")
            server.halt(fault, interrupted)
            if _sleep(delay, interrupted):
                return False
            began = time.monotonic()
            try:
                server.restart()
                if not wait_until_ready(server, interrupted):
                    return False
                say(f"Serving again after {time.monotonic() - began:.0f} s")
                fault = None
            except (RagError, OSError) as error:
                # An LLM takes minutes to load, so one failed start of Triton does not cost the engines.
                failed_starts += clock.last_pause() < began
                fault = Fault(str(error), spoils_folder=failed_starts > 1)


def _sleep(seconds: float, interrupted: Callable[[], bool]) -> bool:
    """Returns True if a signal cut the wait short."""
    until = time.monotonic() + seconds
    while not interrupted() and time.monotonic() < until:
        time.sleep(0.05)
    return interrupted()


def wait_until_ready(server: Server, interrupted: Callable[[], bool]) -> bool:
    say("Starting Triton and loading the models")
    began = reported = time.monotonic()
    while not server.is_ready():
        if interrupted():
            return False
        time.sleep(0.1)
        if time.monotonic() - reported > _REPORT_SECONDS:
            reported = time.monotonic()
            say(f"Still loading after {reported - began:.0f} s")
    return True

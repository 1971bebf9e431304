"""Keeps the server running until a signal, restarts Triton when it fails, and says how it is going."""

import contextlib
import logging
import signal
import sys
import time
from collections.abc import Callable

from triton_rag.errors import RagError
from triton_rag.gateway.preflight import check_gateway
from triton_rag.launch.server import Server
from triton_rag.launch.standard_error import never_block_on_standard_error
from triton_rag.launch.watchdog import LOOK_SECONDS, Fault
from triton_rag.settings.pipeline import Pipeline

_REPORT_SECONDS = 10
_MAX_BACKOFF_SECONDS = 30


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def serve(pipeline: Pipeline, when_ready: Callable[[], None] = lambda: None) -> None:
    """Runs the server. The first signal lets requests in progress finish, and a second stops at once."""
    check_gateway(pipeline)
    server = Server(pipeline)
    never_block_on_standard_error()
    logging.basicConfig(format="%(asctime)s %(levelname)s serve: %(message)s")
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    # The gateway stops after Triton, so that its clients hear how each request ended.
    with contextlib.ExitStack() as outer, server:
        gateway, began = _gateway(pipeline), time.monotonic()
        if not _wait_until_ready(server, lambda: bool(signals)):
            return
        outer.enter_context(gateway)
        say(f"Ready in {time.monotonic() - began:.0f} s: {_addresses(pipeline)}")
        when_ready()
        if not _supervise(server, lambda: bool(signals)):
            return
        say("Finishing the requests in progress. Press Ctrl-C again to stop now.")
        # Under `make`, one Ctrl-C or SIGTERM can reach us twice.
        time.sleep(0.1)
        seen = len(signals)
        server.drain(give_up=lambda: len(signals) > seen)


def _supervise(server: Server, interrupted: Callable[[], bool]) -> bool:
    """Restarts Triton after each fault, until a signal. Returns whether it is serving then."""
    settings, failures = server.pipeline.server, 0
    while True:
        began = time.monotonic()
        while not (fault := server.find_fault()):
            if _sleep(LOOK_SECONDS, interrupted):
                return True
        failures = 0 if time.monotonic() - began >= settings.stable_seconds else failures
        while fault:
            if failures >= settings.restart_limit:
                server.halt(fault, interrupted)
                raise RagError(f"gave up after {failures} restarts (server.restart_limit): {fault.cause}")
            delay = min(0.25 * 2 ** min(failures, 10), _MAX_BACKOFF_SECONDS) if failures else 0
            say(f"Restarting Triton in {delay:g} s: {fault.cause}")
            server.halt(fault, interrupted)
            if _sleep(delay, interrupted):
                return False
            failures, began = failures + 1, time.monotonic()
            try:
                server.restart()
                if not _wait_until_ready(server, interrupted):
                    return False
                say(f"Serving again after {time.monotonic() - began:.0f} s")
                fault = None
            except (RagError, OSError) as error:
                fault = Fault(str(error), spoils_folder=True)


def _sleep(seconds: float, interrupted: Callable[[], bool]) -> bool:
    """Returns True if a signal cut the wait short."""
    until = time.monotonic() + seconds
    while not interrupted() and time.monotonic() < until:
        time.sleep(0.05)
    return interrupted()


def _wait_until_ready(server: Server, interrupted: Callable[[], bool]) -> bool:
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


def _gateway(pipeline: Pipeline) -> contextlib.AbstractContextManager[None]:
    if not pipeline.gateway.enabled:
        return contextlib.nullcontext()
    # The gateway is imported late, so that the import overlaps with Triton loading its models.
    from triton_rag.gateway.running import running

    return running(pipeline)


def _addresses(pipeline: Pipeline) -> str:
    server = pipeline.server
    triton = (
        f"HTTP {server.address(server.http_port)}, gRPC {server.address(server.grpc_port)}, "
        f"metrics {server.address(server.metrics_port)}"
    )
    return f"{triton}, web page and OpenAI API {pipeline.gateway.url}" if pipeline.gateway.enabled else triton

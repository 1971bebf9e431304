"""Keeps the server running until a signal, and tells the user how it is going."""

import contextlib
import signal
import sys
import time
from collections.abc import Callable

from triton_rag.errors import RagError
from triton_rag.gateway.preflight import check_gateway
from triton_rag.launch.server import Server
from triton_rag.settings.pipeline import Pipeline

_REPORT_SECONDS = 10


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def serve(pipeline: Pipeline, when_ready: Callable[[], None] = lambda: None) -> None:
    """Runs the server. The first signal lets requests in progress finish, and a second stops at once."""
    check_gateway(pipeline)
    server = Server(pipeline)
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
        while not signals and not (dead := server.runtime.dead_steps()):
            server.check_running()
            time.sleep(0.1)
        say("Finishing the requests in progress. Press Ctrl-C again to stop now.")
        # Under `make`, one Ctrl-C or SIGTERM can reach us twice.
        time.sleep(0.1)
        seen = len(signals)
        server.drain(give_up=lambda: len(signals) > seen)
        server.check_running()
        if not signals:
            raise RagError(f"stopped because these steps died: {', '.join(dead)}; look for a lack of memory")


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

"""Runs the server and its gateway until a signal, and says how it is going."""

import contextlib
import gc
import logging
import signal
import time
from collections.abc import Callable

from triton_rag.gateway.preflight import check_gateway
from triton_rag.launch.restarts import keep_serving, say, wait_until_ready
from triton_rag.launch.server import Server
from triton_rag.launch.standard_error import never_block_on_standard_error
from triton_rag.settings.pipeline import Pipeline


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
        if not wait_until_ready(server, lambda: bool(signals)):
            return
        outer.enter_context(gateway)
        # Back to Python's default, since the garbage of a request can hold megabytes.
        gc.set_threshold(700)
        say(f"Ready in {time.monotonic() - began:.0f} s: {_addresses(pipeline)}")
        when_ready()
        if not keep_serving(server, lambda: bool(signals)):
            return
        say("Finishing the requests in progress. Press Ctrl-C again to stop now.")
        # Under `make`, one Ctrl-C or SIGTERM can reach us twice.
        time.sleep(0.1)
        seen = len(signals)
        server.drain(give_up=lambda: len(signals) > seen)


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

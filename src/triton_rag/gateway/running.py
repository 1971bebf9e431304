"""Runs the gateway on a thread of the `serve` process, so that it cannot outlive it."""

import asyncio
import contextlib
import logging
import resource
import threading
from collections.abc import AsyncIterator, Iterator

from aiohttp import web

from triton_rag.gateway.app import make_app
from triton_rag.gateway.preflight import tls_context
from triton_rag.settings.pipeline import Pipeline

_BACKLOG = 2048
# Triton stops before the gateway does, so this only lets the last bytes reach their clients.
_EXIT_SECONDS = 0.5


@contextlib.contextmanager
def running(pipeline: Pipeline) -> Iterator[None]:
    _log_to_stderr()
    # Each client takes a file descriptor, and the usual soft limit is 1024.
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        cleanup = contextlib.AsyncExitStack()
        loop.run_until_complete(cleanup.enter_async_context(_listening(pipeline)))
        thread = threading.Thread(target=loop.run_forever, name="gateway", daemon=True)
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.run_until_complete(cleanup.aclose())


@contextlib.asynccontextmanager
async def _listening(pipeline: Pipeline) -> AsyncIterator[None]:
    settings = pipeline.gateway
    app = make_app(pipeline)
    # `handler_cancellation` is how a handler learns that its client has left.
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=_EXIT_SECONDS)
    await runner.setup()
    try:
        tls = tls_context(settings)
        await web.TCPSite(runner, settings.host, settings.port, ssl_context=tls, backlog=_BACKLOG).start()
        yield
    finally:
        await runner.cleanup()
        if unfinished := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(unfinished, timeout=_EXIT_SECONDS)


def _log_to_stderr() -> None:
    handler, log = logging.StreamHandler(), logging.getLogger("triton_rag.gateway")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s gateway: %(message)s"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    # aiohttp logs a malformed request with its bytes, which may hold a key or a question.
    logging.getLogger("aiohttp.server").disabled = True

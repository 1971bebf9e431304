"""Logs and traces each API request. Questions, answers and secret keys are never recorded."""

import contextlib
import logging
import time
from collections.abc import Iterator

from triton_rag.gateway.exchange import Exchange

# nginx's status for a client that hung up.
_CLIENT_LEFT = 499
_log = logging.getLogger(__name__)


@contextlib.contextmanager
def observed(exchange: Exchange, route: str) -> Iterator[None]:
    """Times a request to its last byte, and sets the `exchange.traceparent` that Triton is sent."""
    began, status = time.monotonic(), _CLIENT_LEFT
    tracing = exchange.resources.tracing
    with tracing.span(exchange.request.method, route, exchange.id, exchange.traceparent) as span:
        exchange.traceparent = span.traceparent
        try:
            yield
            status = exchange.error.status if exchange.error else 200
        finally:
            span.status = status
            milliseconds = (time.monotonic() - began) * 1000
            _log.info("%s %s %d %.0f ms %s", exchange.id, route, status, milliseconds, _who(exchange))


def _who(exchange: Exchange) -> str:
    # A request that failed to authenticate has no caller.
    caller = getattr(exchange, "caller", None)
    key, user = (caller.key, caller.user) if caller else (None, None)
    return f"key={key or '-'}" + (f" user={user!r}" if user else "")

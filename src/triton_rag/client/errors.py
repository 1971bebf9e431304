"""Turns the failures that Triton and the gateway report into typed errors."""

import re

from triton_rag.errors import InvalidRequest, RagError, Unavailable

_ENSEMBLE_PREFIX = re.compile(r"^(in ensemble '\w+', )?(\[request id: [^\]]*\] )?")
# Triton has one status for these and for a server that is down, so only the text tells them apart.
_OVERLOAD = re.compile(
    r"Exceeds maximum queue size|Request timeout expired|admission\.search_size|before it was admitted"
)
# The starts of the messages that Triton gives as UNAVAILABLE and as INTERNAL.
_UNAVAILABLE = re.compile(
    r"the server is shutting down|the engine (is|stopped)|the request(?:'s timeout_ms expired| was cancelled)"
    r"|Exceeds maximum queue size|Request timeout expired|Server (is stopping|not ready)"
    r"|Request for unknown model"
)
_INTERNAL = re.compile(
    r"internal error|the engine failed|Failed to process|Stub process|.* is corrupt|.* was indexed with"
)


class Overloaded(Unavailable):
    """The server's queue is full, or the key is over its rate limit."""

    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
        # In seconds.
        self.retry_after = retry_after


class AccessDenied(RagError):
    """The key is missing, unknown or revoked, or may not do this."""


def error_for(status: int, message: str) -> RagError:
    """`status` is an HTTP status."""
    message = _ENSEMBLE_PREFIX.sub("", message)
    if status == 503:
        overloaded = _OVERLOAD.search(message)
        return Overloaded(f"the server is overloaded: {message}") if overloaded else Unavailable(message)
    if status in (401, 403):
        return AccessDenied(message)
    return InvalidRequest(message) if 400 <= status < 500 else RagError(message)


def streamed_error(message: str) -> RagError:
    """An error inside a stream has no status.

    The `triton_grpc_error` header would give it one, but aborts Triton 2.51 under a few thousand errors.
    """
    text = _ENSEMBLE_PREFIX.sub("", message)
    return error_for(503 if _UNAVAILABLE.match(text) else 500 if _INTERNAL.match(text) else 400, text)


def unreachable(address: str, cause: object) -> Unavailable:
    return Unavailable(f"no answer from {address} ({cause}); check that `triton-rag serve` is running there")

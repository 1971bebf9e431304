"""Carries an error's code through Triton, and turns what a server reports back into a typed error.

An error inside a stream is only text: the `triton_grpc_error` header would add a status, but it aborts
Triton 2.51 after a few thousand errors. So our messages end in a tag, such as `[400 invalid_request row=1]`.
"""

import re

from triton_rag.errors import AccessDenied, InvalidRequest, Overloaded, RagError, Unavailable

_TAG = re.compile(r"(?: \[retry_after=(\d{1,9})\])? \[(\d{3}) (\w+)(?: row=(\d+))?\]\Z")

# Triton's core and gRPC word some errors themselves. They have no tag, so only here do we match on text.
_TRITON_PREFIX = re.compile(r"^(in ensemble '\w+', )?(\[request id: [^\]]*\] )?")
QUEUE_TIMEOUT = "Request timeout expired"
GRPC_CANNOT_CONNECT = "failed to connect"
_OVERLOADED = ("Exceeds maximum queue size", QUEUE_TIMEOUT)
# The last comes as a 404, once a stopping Triton has unloaded the route. It is not the caller's mistake.
_UNAVAILABLE = ("Server is stopping", "Server not ready", "Request for unknown model")
# Triton gives these a 500 when a step's process is dead or stopped. The server then restarts Triton.
_STEP_LOST = ("Stub process", "Failed to process the request", "Failed to obtain the health mutex")


class Unreachable(Unavailable):
    """The server gave no answer, or Triton itself said that it is not serving."""


def tagged(error: RagError) -> str:
    """Returns the message that a step gives to Triton."""
    row = "" if error.row is None else f" row={error.row}"
    seconds = error.retry_after if isinstance(error, Unavailable) else 0
    wait = f" [retry_after={seconds}]" if seconds > 1 else ""
    return f"{error}{wait} [{error.status} {error.code}{row}]"


def triton_error(message: str, status: int | None = None) -> RagError:
    """Reads an error from Triton. `status` is its HTTP status, which an error inside a stream lacks."""
    message, code, row = _TRITON_PREFIX.sub("", message), None, None
    if tag := _TAG.search(message):
        message, status, code, row = message[: tag.start()], int(tag[2]), tag[3], tag[4]
    elif message.startswith(_OVERLOADED):
        status = Overloaded.status
    elif message.startswith((*_UNAVAILABLE, *_STEP_LOST)):
        status = Unavailable.status
    status = status or 500
    if status == Unavailable.status and not tag:
        return Unreachable(message)
    prefix = "the server is overloaded: " if status == Overloaded.status else ""
    error = error_for(status, prefix + message, code)
    error.row = int(row) if row else None
    if tag and tag[1] and isinstance(error, Unavailable):
        error.retry_after = int(tag[1])
    return error


def error_for(status: int, message: str, code: str | None = None) -> RagError:
    """Chooses the class by HTTP status, so that a code from a newer server still gets the right one."""
    kinds = {401: AccessDenied, 403: AccessDenied, 429: Overloaded, 503: Unavailable}
    error = kinds.get(status, InvalidRequest if 400 <= status < 500 else RagError)(message)
    error.code = code or error.code
    return error


def unreachable(address: object, cause: object) -> Unreachable:
    return Unreachable(f"no answer from {address} ({cause}); check that `triton-rag serve` is running there")

"""Turns errors into HTTP responses in OpenAI's format."""

import logging
import traceback
from typing import TypedDict

from triton_rag.errors import Overloaded, RagError, Unavailable, UnknownCollection
from triton_rag.protocol.errors import Unreachable

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_log = logging.getLogger(__name__)


class ErrorFields(TypedDict):
    message: str
    type: str
    param: str | None
    code: str


class OpenAiError(TypedDict):
    error: ErrorFields


class TritonError(TypedDict):
    error: str


class HttpError(RagError):
    def __init__(
        self, status: int, code: str, message: str, param: str | None = None, retry_after: int = 1
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param, self._retry_after = status, code, param, retry_after

    def body(self, path: str) -> OpenAiError | TritonError:
        if error_shape(path) is TritonError:
            return TritonError(error=str(self))
        kind = "server_error" if self.status >= 500 else _TYPES.get(self.status, "invalid_request_error")
        return OpenAiError(error=ErrorFields(message=str(self), type=kind, param=self.param, code=self.code))

    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"WWW-Authenticate": "Bearer"}
        return {"Retry-After": str(self._retry_after)} if self.status in (429, 503) else {}


def error_shape(path: str) -> type:
    """Returns the form of a route's errors. Triton's clients expect an error as text."""
    return TritonError if path.startswith("/v2") else OpenAiError


def unsupported(param: str, advice: str = "leave it out") -> HttpError:
    return HttpError(400, "unsupported_parameter", f"{param} is not supported; {advice}", param)


def as_http_error(error: RagError) -> HttpError:
    """Returns the error as the gateway reports it. The finer codes of 429 and 503 are not passed on."""
    if isinstance(error, HttpError):
        return error
    if error.code == UnknownCollection.code:
        # We ask only for collections that are on disk, so Triton is about to load this one.
        # Its message lists the other collections, which the key may not be allowed to see.
        error = Unavailable("this collection is not loaded yet; try again shortly")
    if isinstance(error, Unreachable):
        error = Unavailable("the server is restarting or shutting down; try again shortly")
    kind = next((each for each in (Overloaded, Unavailable) if isinstance(error, each)), error)
    return HttpError(kind.status, kind.code, str(error), retry_after=getattr(error, "retry_after", 1))


def unexpected(error: Exception, request_id: str) -> HttpError:
    """Logs a fault of ours, and returns what the caller is told."""
    # The exception's message is not logged, because it may quote the request.
    trace = "".join(traceback.format_tb(error.__traceback__))
    _log.error("%s %s in\n%s", request_id, type(error).__name__, trace)
    return HttpError(500, "internal_error", f"the gateway failed; its log has request {request_id}")

"""Failures as HTTP responses."""

from typing import Any

from triton_rag.client.errors import Overloaded
from triton_rag.errors import InvalidRequest, RagError, Unavailable

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class HttpError(RagError):
    def __init__(
        self, status: int, code: str, message: str, param: str | None = None, retry_after: int = 1
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param, self._retry_after = status, code, param, retry_after

    def openai_body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"WWW-Authenticate": "Bearer"}
        return {"Retry-After": str(self._retry_after)} if self.status in (429, 503) else {}


def unsupported(param: str, advice: str = "leave it out") -> HttpError:
    return HttpError(400, "unsupported_parameter", f"{param} is not supported; {advice}", param)


def as_http_error(error: RagError) -> HttpError:
    if isinstance(error, HttpError):
        return error
    if isinstance(error, Overloaded):
        return HttpError(429, "overloaded", str(error))
    if isinstance(error, Unavailable):
        return HttpError(503, "unavailable", str(error))
    if not isinstance(error, InvalidRequest):
        return HttpError(500, "internal_error", str(error))
    # We send only collections that are on disk, so Triton is about to load it. Its message lists all others.
    if "there is no collection" in str(error):
        return HttpError(503, "unavailable", "this collection is not loaded yet; try again shortly")
    return HttpError(400, "invalid_request", str(error))

"""Turns errors into HTTP responses in OpenAI's format."""

from typing import Any

from triton_rag.errors import InvalidRequest, Overloaded, RagError, Unavailable, UnknownCollection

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
    """Returns the error as the gateway reports it. Finer codes, such as `timeout`, are not passed on."""
    if isinstance(error, HttpError):
        return error
    if error.code == UnknownCollection.code:
        # We ask only for collections that are on disk, so Triton is about to load this one.
        # Its message lists the other collections, which the key may not be allowed to see.
        error = Unavailable("this collection is not loaded yet; try again shortly")
    kind = next(k for k in (Overloaded, Unavailable, InvalidRequest, RagError) if isinstance(error, k))
    return HttpError(kind.status, kind.code, str(error))

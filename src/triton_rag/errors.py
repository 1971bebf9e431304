"""Failures that are meant for the user. Each message names the cause and, where there is one, the cure."""


class RagError(Exception):
    """A failure that is shown without a traceback. Programs should read its class or `code`, not its text."""

    code, status = "internal_error", 500
    # The row at fault, when a request has several.
    row: int | None = None


class InvalidRequest(RagError):
    """The caller has to change the request."""

    code, status = "invalid_request", 400


class UnknownCollection(InvalidRequest):
    code = "unknown_collection"


class AccessDenied(RagError):
    """The key is missing, unknown or revoked, or may not do this."""

    code, status = "access_denied", 403


class Unavailable(RagError):
    """The same request may succeed later. `retry_after` is in seconds."""

    code, status = "unavailable", 503

    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Overloaded(Unavailable):
    """The server's queue is full, or the key is over its rate limit."""

    code, status = "overloaded", 429

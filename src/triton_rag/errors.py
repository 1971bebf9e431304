"""Failures that are meant for the user. Each message names the cause and, where there is one, the cure."""


class RagError(Exception):
    """Shown without a traceback."""


class InvalidRequest(RagError):
    """The caller has to change the request."""


class Unavailable(RagError):
    """The same request may succeed later."""

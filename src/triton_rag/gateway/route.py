"""Declares an HTTP route. The router and `/openapi.json` are both built from these declarations."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from triton_rag.gateway.exchange import Exchange

Handler = Callable[[Exchange], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Route:
    method: str
    # In aiohttp's syntax, where `{id:.+}` may hold slashes.
    path: str
    handle: Handler
    # A route with no summary, such as a file of the web page, is left out of `/openapi.json`.
    summary: str | None = None
    # A body is a msgspec or pydantic type for JSON, a media type for anything else, or a tuple of these.
    request: Any = None
    response: Any = None
    # A msgspec struct with a field for each query parameter.
    query: Any = None
    # The statuses of success.
    statuses: tuple[int, ...] = (200,)
    # A keyed route authenticates its caller, counts against the rate limit, and is logged and traced.
    keyed: bool = True

    @property
    def template(self) -> str:
        """The path as people read it, with only the names of its parameters."""
        return re.sub(r":[^}]*\}", "}", self.path)

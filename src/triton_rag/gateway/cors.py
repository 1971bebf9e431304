"""Lets the pages of the sites in `gateway.cors_origins` call the gateway from a browser."""

from aiohttp import web

from triton_rag.gateway.exchange import Exchange
from triton_rag.gateway.resources import RESOURCES
from triton_rag.gateway.route import Route

_EXPOSED = "Content-Disposition, Retry-After, WWW-Authenticate, X-Request-Id"


async def add_cors_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Adds nothing for any other site, so that the browser refuses it. Cookies are never allowed."""
    if origins := request.app[RESOURCES].pipeline.gateway.cors_origins:
        response.headers.add("Vary", "Origin")
    if (origin := request.headers.get("Origin", "")) not in origins:
        return
    response.headers["Access-Control-Allow-Origin"] = origin
    response.headers["Access-Control-Expose-Headers"] = _EXPOSED
    if request.method == "OPTIONS":
        response.headers["Access-Control-Allow-Methods"] = "GET, POST, PUT, DELETE"
        response.headers["Access-Control-Allow-Headers"] = "Authorization, *"
        response.headers["Access-Control-Max-Age"] = "600"


async def _preflight(_: Exchange) -> web.Response:
    return web.Response(status=204)


# A browser asks before it sends a key.
PREFLIGHT = Route("OPTIONS", "/{path:.*}", _preflight, keyed=False)

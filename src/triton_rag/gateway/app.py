"""Gathers the gateway's routes, and adds the headers and error handling that they share."""

import logging
import traceback
from collections.abc import AsyncIterator, Callable
from functools import partial

from aiohttp import web

from triton_rag.client.address import GATEWAY_HEADER
from triton_rag.errors import RagError
from triton_rag.gateway.errors import HttpError, as_http_error
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.observing import observed
from triton_rag.gateway.resources import RESOURCES, open_resources
from triton_rag.gateway.route import Route
from triton_rag.gateway.routes import chat, embeddings, infer, lookups, page
from triton_rag.settings.pipeline import Pipeline

ROUTES = [
    *chat.ROUTES,
    *embeddings.ROUTES,
    *lookups.ROUTES,
    *infer.ROUTES,
    *page.ROUTES,
]
# aiohttp's clean-up contexts, for what a group of routes keeps between requests. They may use `RESOURCES`.
_CONTEXTS: list[Callable[[web.Application], AsyncIterator[None]]] = []
_MAX_BODY_MIB = 8
# A token with many groups, and the `metadata` in an upload's URL, are longer than aiohttp allows.
_HEAD_LIMITS = {"max_field_size": 2**15, "max_line_size": 2**15}
# A response that sets one of these keeps its own value.
_HEADERS = {
    GATEWAY_HEADER: "1",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
}
_EXCHANGE = web.RequestKey("exchange", Exchange)
_log = logging.getLogger(__name__)


def make_app(pipeline: Pipeline) -> web.Application:
    """Returns the gateway, which opens what it needs at start-up and closes it at clean-up."""

    async def resources(app: web.Application) -> AsyncIterator[None]:
        async with open_resources(pipeline) as app[RESOURCES]:
            yield

    app = web.Application(client_max_size=_MAX_BODY_MIB * 2**20, handler_args=_HEAD_LIMITS)
    app.cleanup_ctx.extend([resources, *_CONTEXTS])
    fallback = Route("*", "/{path:.*}", _no_such_route, keyed=False)
    app.add_routes(web.route(each.method, each.path, partial(_handle, each)) for each in (*ROUTES, fallback))
    app.on_response_prepare.append(_add_headers)
    return app


async def _handle(route: Route, request: web.Request) -> web.StreamResponse:
    exchange = request[_EXCHANGE] = Exchange(request)
    if not route.keyed:
        return await _answer(exchange, route)
    with observed(exchange, route.path):
        return await _answer(exchange, route)


async def _no_such_route(_: Exchange) -> web.Response:
    known = ", ".join(f"{route.method} {route.path}" for route in ROUTES if route.summary)
    raise HttpError(404, "unknown_route", f"there is no such route; the gateway has {known}")


async def _answer(exchange: Exchange, route: Route) -> web.StreamResponse:
    try:
        if route.keyed:
            await exchange.authenticate()
        return await route.handle(exchange)
    except RagError as error:
        failure = as_http_error(error)
    except web.HTTPRequestEntityTooLarge:
        failure = HttpError(413, "request_too_large", f"the body is over the limit of {_MAX_BODY_MIB} MiB")
    except web.RequestPayloadError:
        failure = HttpError(400, "invalid_request", "the body does not match its length or encoding")
    except ConnectionError:
        failure = HttpError(499, "client_left", "the client hung up")
    except Exception as error:
        # The exception's message is not logged, because it may quote the request.
        trace = "".join(traceback.format_tb(error.__traceback__))
        _log.error("%s %s in\n%s", exchange.id, type(error).__name__, trace)
        failure = HttpError(500, "internal_error", f"the gateway failed; its log has request {exchange.id}")
    exchange.error = failure
    # Triton's clients expect the error as text.
    body = {"error": str(failure)} if exchange.request.path.startswith("/v2") else failure.openai_body()
    return json_response(body, failure.status, failure.headers())


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["Server"] = "triton-rag"
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    if exchange := request.get(_EXCHANGE):
        response.headers["X-Request-Id"] = exchange.id

"""Gathers the gateway's routes, and adds the headers and error handling that they share."""

from collections.abc import AsyncIterator
from functools import cache, partial
from typing import Any

from aiohttp import web

from triton_rag.client.address import GATEWAY_HEADER
from triton_rag.errors import RagError
from triton_rag.gateway.auth.discovery import challenge
from triton_rag.gateway.cors import PREFLIGHT, add_cors_headers
from triton_rag.gateway.errors import HttpError, as_http_error, unexpected
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.observing import observed
from triton_rag.gateway.openapi import openapi_document
from triton_rag.gateway.resources import RESOURCES, open_resources
from triton_rag.gateway.route import Route
from triton_rag.gateway.routes import (
    chat,
    documents,
    embeddings,
    feedback,
    infer,
    lookups,
    mcp,
    models,
    page,
    responses,
    sign_in,
)
from triton_rag.gateway.routes.unused_fields import check_unused_query
from triton_rag.settings.pipeline import Pipeline


async def openapi(_: Exchange) -> web.Response:
    return json_response(_openapi_document())


_openapi_document = cache(lambda: openapi_document(ROUTES))
ROUTES: list[Route] = [
    *chat.ROUTES,
    *responses.ROUTES,
    *embeddings.ROUTES,
    *lookups.ROUTES,
    *models.ROUTES,
    *infer.ROUTES,
    *documents.ROUTES,
    *mcp.ROUTES,
    *feedback.ROUTES,
    Route("GET", "/openapi.json", openapi, "Describe these routes", response=dict[str, Any], keyed=False),
    *page.ROUTES,
    *sign_in.ROUTES,
]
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


def make_app(pipeline: Pipeline) -> web.Application:
    """Returns the gateway, which opens what it needs at start-up and closes it at clean-up."""

    async def resources(app: web.Application) -> AsyncIterator[None]:
        async with open_resources(pipeline) as app[RESOURCES]:
            yield

    app = web.Application(client_max_size=_MAX_BODY_MIB * 2**20, handler_args=_HEAD_LIMITS)
    app.cleanup_ctx.append(resources)
    routes = [*ROUTES, PREFLIGHT, Route("*", "/{path:.*}", _no_such_route, keyed=False)]
    app.add_routes(web.route(each.method, each.path, partial(_handle, each)) for each in routes)
    app.on_response_prepare.extend([_add_headers, add_cors_headers])
    return app


async def _handle(route: Route, request: web.Request) -> web.StreamResponse:
    exchange = request[_EXCHANGE] = Exchange(request)
    if not route.keyed:
        return await _answer(exchange, route)
    with observed(exchange, route.template):
        return await _answer(exchange, route)


async def _no_such_route(_: Exchange) -> web.Response:
    known = ", ".join(f"{route.method} {route.template}" for route in ROUTES if route.summary)
    raise HttpError(404, "unknown_route", f"there is no such route; the gateway has {known}")


async def _answer(exchange: Exchange, route: Route) -> web.StreamResponse:
    try:
        if route.keyed:
            await exchange.authenticate()
            if not route.query:
                check_unused_query(exchange.request.query)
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
        failure = unexpected(error, exchange.id)
    exchange.error = failure
    return json_response(failure.body(exchange.request.path), failure.status, failure.headers())


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["Server"] = "triton-rag"
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    if response.status == 401 and request.app[RESOURCES].pipeline.gateway.oidc:
        response.headers["WWW-Authenticate"] = challenge(request)
    if exchange := request.get(_EXCHANGE):
        response.headers["X-Request-Id"] = exchange.id

"""Lists the gateway's routes, and adds the headers and error handling that they share."""

import logging
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from triton_rag.client.address import GATEWAY_HEADER
from triton_rag.errors import RagError
from triton_rag.gateway.errors import HttpError, as_http_error
from triton_rag.gateway.exchange import Exchange, Services, json_response
from triton_rag.gateway.observing import observed
from triton_rag.gateway.routes import lookups
from triton_rag.gateway.routes.chat import chat_completions
from triton_rag.gateway.routes.embeddings import embeddings
from triton_rag.gateway.routes.infer import infer

Route = Callable[[Exchange], Awaitable[web.StreamResponse]]

_MAX_BODY_MIB = 8
_API: list[tuple[str, str, Route]] = [
    ("POST", "/v1/chat/completions", chat_completions),
    ("POST", "/v1/embeddings", embeddings),
    ("POST", "/v1/search", lookups.search),
    ("GET", "/v1/models", lookups.models),
    ("GET", "/v1/models/{name}", lookups.model),
    ("POST", "/v2/models/rag_pipeline/infer", infer),
]
_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/api.js": ("api.js", "text/javascript"),
    "/answer.js": ("answer.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_HEADERS = {
    GATEWAY_HEADER: "1",
    "Server": "triton-rag",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
}
_EXCHANGE = web.RequestKey("exchange", Exchange)
_log = logging.getLogger(__name__)


def make_app(services: Services) -> web.Application:
    app = web.Application(client_max_size=_MAX_BODY_MIB * 2**20)
    for method, path, route in _API:
        app.router.add_route(method, path, _keyed(services, path, route))
    for path, (name, content_type) in _PAGE.items():
        app.router.add_get(path, _file(name, content_type))
    app.router.add_get("/health", _open(services, lookups.health))
    app.router.add_route("*", "/{path:.*}", _open(services, _no_such_route))
    app.on_response_prepare.append(_add_headers)
    return app


def _keyed(services: Services, path: str, route: Route) -> Handler:
    async def authenticated(exchange: Exchange) -> web.StreamResponse:
        exchange.authenticate()
        return await route(exchange)

    async def handle(request: web.Request) -> web.StreamResponse:
        with observed(exchange := Exchange(request, services), path):
            return await _answer(exchange, authenticated)

    return handle


def _open(services: Services, route: Route) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        return await _answer(Exchange(request, services), route)

    return handle


def _file(name: str, content_type: str) -> Handler:
    content = (Path(__file__).with_name("page") / name).read_bytes()

    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=content, content_type=content_type, charset="utf-8")

    return handle


async def _no_such_route(_: Exchange) -> web.Response:
    known = ", ".join(f"{method} {path}" for method, path, _ in _API)
    raise HttpError(404, "unknown_route", f"there is no such route; the gateway has {known}")


async def _answer(exchange: Exchange, route: Route) -> web.StreamResponse:
    exchange.request[_EXCHANGE] = exchange
    try:
        return await route(exchange)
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
    response.headers.update(_HEADERS)
    if exchange := request.get(_EXCHANGE):
        response.headers["X-Request-Id"] = exchange.id

"""Serves `/v1/search` and `/health`."""

from typing import Any, Literal, TypedDict

import msgspec
from aiohttp import web

from triton_rag.client.results import SearchResult
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.route import Route
from triton_rag.protocol.call import RouteCall, one_row
from triton_rag.protocol.options import SearchOptions, optional_fields

_HEALTH_SECONDS = 3
SearchRequest: Any = msgspec.defstruct(
    "SearchRequest",
    [
        ("query", str),
        *optional_fields(SearchOptions, "priority"),
        ("priority", int | None, None),
        ("user", str | None, None),
    ],
    forbid_unknown_fields=True,
)


class Health(TypedDict):
    status: Literal["ok"]


async def search(exchange: Exchange) -> web.Response:
    values = msgspec.structs.asdict(await exchange.body(SearchRequest))
    exchange.narrow(values.pop("groups"), values.pop("user"))
    outputs = await exchange.service.search(**values)
    return json_response({name: msgspec.Raw(outputs[name][0]) for name in ("sources", "details")})


async def health(exchange: Exchange) -> web.Response:
    async for _ in exchange.resources.triton.receive(RouteCall("health", one_row(probe="")), _HEALTH_SECONDS):
        pass
    return json_response(Health(status="ok"))


ROUTES = [
    Route("POST", "/v1/search", search, "List the best passages", SearchRequest, SearchResult),
    Route("GET", "/health", health, "Say whether requests can be served", response=Health, keyed=False),
]

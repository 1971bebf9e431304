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
    llm: Literal["up", "down", "none"]


async def search(exchange: Exchange) -> web.Response:
    values = msgspec.structs.asdict(await exchange.body(SearchRequest))
    exchange.narrow(values.pop("groups"), values.pop("user"))
    outputs = await exchange.service.search(**values)
    return json_response({name: msgspec.Raw(outputs[name][0]) for name in ("sources", "details")})


async def health(exchange: Exchange) -> web.Response:
    probe = exchange.resources.triton.receive(RouteCall("health", one_row(probe="")), _HEALTH_SECONDS)
    (outputs,) = [each async for each in probe]
    if exchange.resources.pipeline.llm.engine == "none":
        return json_response(Health(status="ok", llm="none"))
    return json_response(Health(status="ok", llm="up" if outputs["llm_up"][0] else "down"))


ROUTES = [
    Route("POST", "/v1/search", search, "List the best passages", SearchRequest, SearchResult),
    Route("GET", "/health", health, "Say whether searches can be served", response=Health, keyed=False),
]

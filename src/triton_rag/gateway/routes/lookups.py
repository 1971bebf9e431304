"""Serves the small routes: `/v1/search`, `/v1/models` and `/health`."""

from typing import Any

import msgspec
from aiohttp import web

from triton_rag.client.call import RouteCall, one_row
from triton_rag.client.options import SearchOptions, optional_fields
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.route import Route
from triton_rag.index.catalog import live_manifests

_HEALTH_SECONDS = 5
_SearchRequest: Any = msgspec.defstruct(
    "SearchRequest", [("query", str), *optional_fields(SearchOptions, "groups")], forbid_unknown_fields=True
)


async def search(exchange: Exchange) -> web.Response:
    values = msgspec.structs.asdict(await exchange.body(_SearchRequest))
    outputs = await exchange.service.search(**values)
    return json_response({name: msgspec.Raw(outputs[name][0]) for name in ("sources", "details")})


async def models(exchange: Exchange) -> web.Response:
    return json_response({"object": "list", "data": _as_models(exchange.caller.collections())})


async def model(exchange: Exchange) -> web.Response:
    return json_response(
        _as_models(exchange.caller.choose([exchange.request.match_info["name"]], "model"))[0]
    )


async def health(exchange: Exchange) -> web.Response:
    async for _ in exchange.resources.triton.receive(RouteCall("health", one_row(probe="")), _HEALTH_SECONDS):
        pass
    return json_response({"status": "ok"})


def _as_models(collections: list[str]) -> list[dict[str, Any]]:
    created = {name: int(manifest.created) for name, manifest in live_manifests().items()}
    return [
        {"id": name, "object": "model", "created": created.get(name, 0), "owned_by": "triton-rag"}
        for name in collections
    ]


ROUTES = [
    Route("POST", "/v1/search", search, "List the best passages", _SearchRequest),
    Route("GET", "/v1/models", models, "List the caller's collections as models"),
    Route("GET", "/v1/models/{name}", model, "Describe one model"),
    Route("GET", "/health", health, "Say whether requests can be served", keyed=False),
]

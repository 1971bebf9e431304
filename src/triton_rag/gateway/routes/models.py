"""Serves `/v1/models`: one for each of the caller's collections, and one for the LLM alone."""

from typing import Literal, TypedDict

from aiohttp import web

from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.route import Route
from triton_rag.search.catalog import live_manifests

# A collection's name cannot have a slash.
LLM_MODEL = "triton-rag/llm"


class Model(TypedDict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str


class ModelList(TypedDict):
    object: Literal["list"]
    data: list[Model]


async def models(exchange: Exchange) -> web.Response:
    names = exchange.caller.collections() + _llm_models(exchange)
    return json_response(ModelList(object="list", data=_described(names)))


async def model(exchange: Exchange) -> web.Response:
    name = exchange.request.match_info["name"]
    names = [name] if name in _llm_models(exchange) else exchange.caller.choose([name], "model")
    return json_response(_described(names)[0])


def _llm_models(exchange: Exchange) -> list[str]:
    return [] if exchange.resources.pipeline.llm.engine == "none" else [LLM_MODEL]


def _described(names: list[str]) -> list[Model]:
    created = {name: int(manifest.created) for name, manifest in live_manifests().items()}
    return [
        Model(id=name, object="model", created=created.get(name, 0), owned_by="triton-rag") for name in names
    ]


ROUTES = [
    Route("GET", "/v1/models", models, "List the caller's collections, and the LLM", response=ModelList),
    Route("GET", "/v1/models/{name:.+}", model, "Describe one model", response=Model),
]

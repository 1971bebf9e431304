"""Serves `/v1/embeddings` with the same encoder that embeds questions."""

import base64
import contextlib
import math
import struct
from collections.abc import Iterator
from typing import Any, Literal, TypedDict

import msgspec
from aiohttp import web

from triton_rag.errors import InvalidRequest
from triton_rag.gateway.errors import HttpError, unsupported
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.questions import read_questions
from triton_rag.gateway.route import Route
from triton_rag.gateway.service import MAX_ROWS
from triton_rag.protocol.call import text_rows

_MAX_TEXTS = 2048
_BULK_PRIORITY = 3
# Triton never splits a batch, so a question may have to wait for a whole one.
_CPU_BATCH_CHARS = 600


class EmbeddingRequest(msgspec.Struct, forbid_unknown_fields=True):
    input: str | list[Any]
    model: str | None = None
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = None
    user: str | None = None
    priority: int | None = None


class Embedding(TypedDict):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str


class EmbeddingList(TypedDict):
    object: Literal["list"]
    data: list[Embedding]
    model: str
    usage: dict[str, int]


async def embeddings(exchange: Exchange) -> web.Response:
    request, encoder = await exchange.body(EmbeddingRequest), exchange.resources.pipeline.encoder
    if request.model and request.model not in (encoder.model, *exchange.caller.collections()):
        message = f"there is no such embedding model; use {encoder.model!r}, or a collection's name"
        raise HttpError(404, "model_not_found", message, "model")
    texts, tokens = _texts(request.input), 0
    with _naming_input(0):
        # A bad text is refused before any time is spent on the others.
        read_questions("rag_embed", {"query": text_rows(texts)}, exchange.resources.pipeline)
    priority = exchange.caller.priority(request.priority)
    if request.priority is None and len(texts) > MAX_ROWS:
        priority = _BULK_PRIORITY
    data: list[Embedding] = []
    # Batches are sent one at a time, so that questions get their turn at the encoder.
    for batch in _batches(texts, math.inf if encoder.gpus else _CPU_BATCH_CHARS):
        with _naming_input(len(data)):
            outputs = await exchange.service.embed(batch, priority)
        tokens += sum(msgspec.json.decode(details)["prompt_tokens"] for details in outputs["details"])
        for vector in outputs["embedding"]:
            data.append({"object": "embedding", "index": len(data), "embedding": _encoded(vector, request)})
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return json_response(EmbeddingList(object="list", data=data, model=encoder.model, usage=usage))


def _texts(given: str | list[Any]) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    if not all(isinstance(text, str) for text in texts):
        advice = "send text, since tokens belong to one model (LangChain: check_embedding_ctx_length=False)"
        raise unsupported("input that is not text", advice)
    if not 1 <= len(texts) <= _MAX_TEXTS:
        raise InvalidRequest(f"input must have from 1 to {_MAX_TEXTS} texts, not {len(texts)}")
    return texts


def _batches(texts: list[str], max_chars: float) -> Iterator[list[str]]:
    batch: list[str] = []
    for text in texts:
        if batch and (len(batch) == MAX_ROWS or sum(map(len, [*batch, text])) > max_chars):
            yield batch
            batch = []
        batch.append(text)
    yield batch


@contextlib.contextmanager
def _naming_input(start: int) -> Iterator[None]:
    """Rewords an error for the caller, who knows nothing of our batches or of a tensor named `query`."""
    try:
        yield
    except InvalidRequest as error:
        problem = str(error).removeprefix(f"row {error.row}: ").replace("query", "the text", 1)
        raise InvalidRequest(f"input[{start + (error.row or 0)}]: {problem}") from None


def _encoded(vector: list[float], request: EmbeddingRequest) -> list[float] | str:
    if request.dimensions not in (None, len(vector)):
        raise unsupported("dimensions", f"this encoder's vectors have {len(vector)}")
    if request.encoding_format == "base64":
        return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
    return vector


ROUTES = [Route("POST", "/v1/embeddings", embeddings, "Embed texts", EmbeddingRequest, EmbeddingList)]

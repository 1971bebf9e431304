"""Serves `/v1/chat/completions`, where OpenAI's `model` names a collection."""

import contextlib
import time
from collections.abc import AsyncGenerator, Iterator
from typing import Any

import msgspec
from aiohttp import web

from triton_rag.client.call import Outputs
from triton_rag.errors import RagError
from triton_rag.gateway.errors import as_http_error
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.route import Route
from triton_rag.gateway.routes.chat_request import ChatRequest, read_chat_request
from triton_rag.gateway.service import only

_STREAM_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8", "X-Accel-Buffering": "no"}


async def chat_completions(exchange: Exchange) -> web.StreamResponse:
    chat = read_chat_request(await exchange.body(dict[str, Any]))
    collections = exchange.caller.choose([chat.model], "model")
    route = "rag_stream" if chat.stream else "rag_pipeline"
    priority = exchange.caller.priority(chat.priority)
    messages = exchange.service.retrieve(route, chat.inputs(), collections, priority=priority)
    kind = "chat.completion.chunk" if chat.stream else "chat.completion"
    head = {"id": exchange.id, "object": kind, "created": int(time.time()), "model": collections[0]}
    if not chat.stream:
        return json_response(head | _completion(await only(messages)))
    async with contextlib.aclosing(messages):
        return await _stream(exchange, messages, head, bool(chat.stream_options.include_usage))


def _completion(outputs: Outputs) -> dict[str, Any]:
    details = msgspec.json.decode(outputs["details"][0])
    message = {"role": "assistant", "content": outputs["response"][0], "refusal": None}
    return {
        "choices": _choices("message", message, _finish_reason(details)),
        "usage": _usage(details),
        "sources": msgspec.Raw(outputs["sources"][0]),
        "details": details,
    }


async def _stream(
    exchange: Exchange, messages: AsyncGenerator[Outputs, None], head: dict[str, Any], with_usage: bool
) -> web.StreamResponse:
    # The status is sent after Triton's first message, so that a rejected request gets an HTTP error.
    outputs: Outputs | None = await anext(messages)
    response = web.StreamResponse(headers=_STREAM_HEADERS)
    await response.prepare(exchange.request)
    try:
        while outputs:
            await response.write(b"".join(_event(head | chunk) for chunk in _chunks(outputs, with_usage)))
            outputs = await anext(messages, None)
    except RagError as error:
        exchange.error = as_http_error(error)
        await response.write_eof(_event(exchange.error.openai_body()))
    else:
        await response.write_eof(b"data: [DONE]\n\n")
    return response


def _chunks(outputs: Outputs, with_usage: bool) -> Iterator[dict[str, Any]]:
    if "sources" in outputs:
        opening = _choices("delta", {"role": "assistant", "content": ""})
        yield {"choices": opening, "sources": msgspec.Raw(outputs["sources"][0])}
    if "response" in outputs:
        yield {"choices": _choices("delta", {"content": outputs["response"][0]})}
    if "details" in outputs:
        details = msgspec.json.decode(outputs["details"][0])
        yield {"choices": _choices("delta", {}, _finish_reason(details)), "details": details}
        if with_usage:
            yield {"choices": [], "usage": _usage(details)}


def _event(body: dict[str, Any]) -> bytes:
    line = msgspec.json.encode(body)
    # Some clients split a stream at Unicode's line breaks too.
    for character in "\x85\u2028\u2029":
        line = line.replace(character.encode(), b"\\u%04x" % ord(character))
    return b"data: %b\n\n" % line


def _choices(field: str, value: dict[str, Any], finish_reason: str | None = None) -> list[dict[str, Any]]:
    return [{"index": 0, field: value, "logprobs": None, "finish_reason": finish_reason}]


def _finish_reason(details: dict[str, Any]) -> str:
    """Returns OpenAI's nearest reason, since strict clients accept no other. Ours stays in `details`."""
    return "stop" if details["finish_reason"] in ("stop", "no_answer") else "length"


def _usage(details: dict[str, Any]) -> dict[str, int]:
    counts = {name: details[name] for name in ("prompt_tokens", "completion_tokens")}
    return counts | {"total_tokens": sum(counts.values())}


ROUTES = [Route("POST", "/v1/chat/completions", chat_completions, "Answer a question", ChatRequest)]

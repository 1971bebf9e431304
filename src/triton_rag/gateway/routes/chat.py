"""Serves `/v1/chat/completions`, where OpenAI's `model` names a collection or the LLM alone."""

import contextlib
import time
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from aiohttp import web

from triton_rag.client.results import Source
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.route import Route
from triton_rag.gateway.routes.chat_reply import ChatCompletion, ChatReply
from triton_rag.gateway.routes.chat_request import ChatRequest, read_chat_request
from triton_rag.gateway.routes.models import LLM_MODEL
from triton_rag.gateway.routes.open_webui import source_events, wants_source_events
from triton_rag.gateway.routes.streaming import send_events
from triton_rag.gateway.service import Messages, only
from triton_rag.protocol.options import LlmOptions


async def chat_completions(exchange: Exchange) -> web.StreamResponse:
    is_open_webui = wants_source_events(exchange.request.headers)
    defaults = {"append_sources": "warnings"} if is_open_webui else {}
    chat = read_chat_request(defaults | await exchange.body(dict[str, Any]))
    reply, messages = begin_answer(exchange, chat)
    if not chat.stream:
        return json_response(reply.whole(await only(messages)))
    with_usage = bool(chat.stream_options and chat.stream_options.include_usage)
    async with contextlib.aclosing(messages):
        chunks = _chunks(reply, messages, with_usage, is_open_webui)
        return await send_events(
            exchange, chunks, lambda error: error.body(exchange.request.path), b"data: [DONE]\n\n"
        )


def begin_answer(exchange: Exchange, chat: ChatRequest) -> tuple[ChatReply, Messages]:
    """Nothing reaches Triton until the first of the messages is awaited."""
    exchange.narrow(chat.groups, chat.user)
    pipeline = exchange.resources.pipeline
    question, history = chat.conversation(pipeline.limits)
    options = chat.options(pipeline.limits) | {"history": history or None}
    structured = options["json_schema"] is not None
    if (model := chat.model) == LLM_MODEL:
        chat.check_offers_no_tools()
        options = {name: value for name, value in options.items() if name in LlmOptions.__optional_keys__}
        # With no sources to show it, a hosted LLM's refusal is known only at the end.
        stream = chat.stream and not (structured and pipeline.llm.is_hosted)
        messages = exchange.service.generate(question, stream, chat.priority, **options)
    else:
        # OpenAI's clients must send a model, so it gives way to `collections`.
        if not chat.collections:
            model = options["collection"] = exchange.caller.choose([model], "model")[0]
        messages = exchange.service.ask(question, chat.stream, chat.priority, **options)
    head = {"id": exchange.id, "created": int(time.time()), "model": model or chat.collections[0]}
    return ChatReply(head, structured, chat.append_sources), messages


async def _chunks(
    reply: ChatReply, messages: Messages, with_usage: bool, with_events: bool
) -> AsyncIterator[dict[str, Any]]:
    while "step" in (first := await anext(messages)):
        yield reply.chunk([], step=msgspec.Raw(first["step"][0]))
    outputs = first
    yield reply.opening(first)
    if with_events and "sources" in first:
        for event in source_events([Source(**each) for each in msgspec.json.decode(first["sources"][0])]):
            yield reply.chunk([], event=event)
    while outputs:
        for chunk in reply.chunks(first, outputs, with_usage):
            yield chunk
        outputs = await anext(messages, {})


ROUTES = [
    Route(
        "POST",
        "/v1/chat/completions",
        chat_completions,
        "Answer a question, whole or as a stream of OpenAI's chunks",
        ChatRequest,
        (ChatCompletion, "text/event-stream"),
    )
]

"""Serves `/v1/responses`, which gives chat's answers in the shapes of OpenAI's Responses API."""

import contextlib
import itertools
import re
from collections.abc import AsyncIterator, Iterator
from typing import Any

import msgspec
from aiohttp import web

from triton_rag.client.results import Source
from triton_rag.gateway.errors import HttpError
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.route import Route
from triton_rag.gateway.routes.chat import begin_answer
from triton_rag.gateway.routes.chat_reply import ChatReply
from triton_rag.gateway.routes.responses_request import ResponsesRequest, read_responses_request
from triton_rag.gateway.routes.streaming import Event, send_events
from triton_rag.gateway.service import Messages


async def responses(exchange: Exchange) -> web.StreamResponse:
    chat = read_responses_request(await exchange.body(dict[str, Any]))
    reply, messages = begin_answer(exchange, chat)
    numbers = itertools.count()

    def numbered(event: Event) -> Event:
        return event | {"sequence_number": next(numbers)}

    def failure(error: HttpError) -> Event:
        # OpenAI's SDK raises for an event with an `error`. Other clients read the fields beside it.
        fields = {"type": "error", "code": error.code, "message": str(error), "param": error.param}
        return numbered({**fields, **error.body(exchange.request.path)})

    async with contextlib.aclosing(messages):
        events = (numbered(event) async for event in _events(reply, messages))
        if chat.stream:
            return await send_events(exchange, events, failure)
        return json_response([event async for event in events][-1]["response"])


async def _events(reply: ChatReply, messages: Messages) -> AsyncIterator[Event]:
    """The last event has the whole response."""
    outputs = first = await anext(messages)
    sources = msgspec.json.decode(first.get("sources", ["[]"])[0])
    kind, field = ("refusal", "refusal") if reply.text_field(first) == "refusal" else ("output_text", "text")
    response = _opening(reply.head) | {"sources": sources}
    item: Event = {"type": "message", "id": f"msg_{response['id']}", "role": "assistant", "content": []}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    part: Event = {"type": kind, field: ""} | ({"annotations": []} if field == "text" else {})

    yield _event("created", response=response)
    yield _event("in_progress", response=response)
    yield _event("output_item.added", output_index=0, item=item | {"status": "in_progress"})
    yield _event("content_part.added", **place, part=part)
    text, details = "", dict[str, Any]()
    while outputs:
        if delta := reply.text(first, outputs):
            text += delta
            yield _event(f"{kind}.delta", **place, delta=delta, logprobs=[])
        details = msgspec.json.decode(outputs["details"][0]) if "details" in outputs else details
        outputs = await anext(messages, {})

    annotations = [] if reply.structured else list(_annotations(text, details, sources))
    for index, annotation in enumerate(annotations):
        yield _event("output_text.annotation.added", **place, annotation_index=index, annotation=annotation)
    part = part | {field: text} | ({"annotations": annotations} if annotations else {})
    status = "completed" if details["finish_reason"] in ("stop", "no_answer") else "incomplete"
    item = item | {"status": status, "content": [part]}
    yield _event(f"{kind}.done", **place, **{field: text}, logprobs=[])
    yield _event("content_part.done", **place, part=part)
    yield _event("output_item.done", output_index=0, item=item)
    response = response | {"status": status, "output": [item], "usage": _usage(details), "details": details}
    if status == "incomplete":
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    yield _event(status, response=response)


def _event(kind: str, **fields: Any) -> Event:
    return {"type": f"response.{kind}", **fields}


def _opening(head: dict[str, Any]) -> Event:
    named = {"id": head["id"], "object": "response", "created_at": head["created"], "model": head["model"]}
    state: Event = {"status": "in_progress", "output": [], "error": None, "incomplete_details": None}
    return named | state | {"store": False, "tools": [], "tool_choice": "none", "parallel_tool_calls": False}


def _annotations(text: str, details: dict[str, Any], sources: list[dict[str, Any]]) -> Iterator[Event]:
    """Puts each source at the marker that names it, or else at its sentence's last marker or end."""
    for citation in details.get("citations", []):
        for n in citation["sources"]:
            own = (at for at in citation["markers"] if str(n) in re.findall(r"\d+", text[slice(*at)]))
            start, end = next(own, [[citation["end"]] * 2, *citation["markers"]][-1])
            if (source := Source(**sources[n - 1])).url:
                link = {"url": source.url, "title": source.title or source.doc_id}
                yield {"type": "url_citation", "start_index": start, "end_index": end, **link, "n": n}
            else:
                file = {"file_id": source.doc_id, "filename": source.doc_id}
                yield {"type": "file_citation", "index": start, **file, "n": n}


def _usage(details: dict[str, Any]) -> Event:
    return {
        "input_tokens": details["prompt_tokens"],
        "output_tokens": details["completion_tokens"],
        "total_tokens": details["prompt_tokens"] + details["completion_tokens"],
        # Clients need these fields, which we do not count.
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }


ROUTES = [
    Route(
        "POST",
        "/v1/responses",
        responses,
        "Answer a question in OpenAI's Responses API, whole or as a stream of its events",
        ResponsesRequest,
        (dict[str, Any], "text/event-stream"),
    )
]

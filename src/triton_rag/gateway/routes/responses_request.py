"""Reads a request to OpenAI's Responses API as the chat request that asks the same."""

from typing import Any

import msgspec

from triton_rag.gateway.errors import unsupported
from triton_rag.gateway.exchange import convert
from triton_rag.gateway.routes.appendix import AppendSources
from triton_rag.gateway.routes.chat_request import ChatRequest, SharedFields, read_chat_request

_RESEND = "the gateway stores nothing, so send the whole conversation as input, with store set to false"


class InputItem(msgspec.Struct):
    type: str = "message"
    role: str | None = None
    # Only a message's is read.
    content: str | list[dict[str, Any]] | None = None

    def message(self) -> dict[str, Any]:
        content = list(map(_chat_part, self.content)) if isinstance(self.content, list) else self.content
        return {"role": self.role, "content": content}


class TextOptions(msgspec.Struct):
    format: dict[str, Any] | None = None


class ResponsesRequest(SharedFields, kw_only=True):  # type: ignore[call-arg]
    input: str | list[InputItem]
    instructions: str = ""
    max_output_tokens: int | None = None
    text: TextOptions | None = None
    # Annotations cannot say that a statement is unsupported, or that a source is superseded.
    append_sources: AppendSources = "warnings"


def read_responses_request(body: dict[str, Any]) -> ChatRequest:
    for name in ("previous_response_id", "conversation", "prompt", "background"):
        if body.get(name):
            raise unsupported(name, _RESEND)
    asked = convert({name: value for name, value in body.items() if value is not None}, ResponsesRequest)
    items = [InputItem(role="user", content=asked.input)] if isinstance(asked.input, str) else asked.input
    if any(item.type == "item_reference" for item in items):
        raise unsupported("an item_reference", _RESEND)
    form = asked.text and asked.text.format
    return read_chat_request(
        body
        | {
            "messages": [
                {"role": "system", "content": asked.instructions},
                *(item.message() for item in items if item.type == "message"),
            ],
            # Its events have no place for a step.
            "progress": None,
            "append_sources": asked.append_sources,
            "max_completion_tokens": asked.max_output_tokens,
            "response_format": {**form, "json_schema": form if "schema" in form else None} if form else None,
        }
    )


def _chat_part(part: dict[str, Any]) -> dict[str, Any]:
    is_text = part.get("type") in ("input_text", "output_text", "refusal")
    return {"type": "text", "text": part.get("text", part.get("refusal"))} if is_text else part

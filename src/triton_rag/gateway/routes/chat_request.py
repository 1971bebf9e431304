"""Reads an OpenAI chat request into the inputs of `rag_pipeline`."""

from typing import Any, Literal

import msgspec

from triton_rag.client.call import Tensor, one_row
from triton_rag.client.options import OPTIONS, AskOptions, optional_fields
from triton_rag.errors import InvalidRequest
from triton_rag.gateway.errors import unsupported

# These cannot change an answer.
_IGNORED = {
    "metadata",
    "parallel_tool_calls",
    "prompt_cache_key",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
    "user",
}
# We lack these, but clients send them with values that ask for nothing.
_NEUTRAL: dict[str, list[Any]] = {
    "frequency_penalty": [0],
    "function_call": ["none", "auto"],
    "functions": [[]],
    "logit_bias": [{}],
    "logprobs": [False],
    "modalities": [["text"]],
    "n": [1],
    "presence_penalty": [0],
    "response_format": [{"type": "text"}],
    "tool_choice": ["none", "auto"],
    "tools": [[]],
    "top_logprobs": [0],
}
# Each option is a field, except those that come from `model`, the key, `messages` and `stop`.
_OPTION_FIELDS = optional_fields(AskOptions, "collection", "groups", "history", "stop_words")
_Options: Any = msgspec.defstruct("Options", _OPTION_FIELDS, kw_only=True)


class _Part(msgspec.Struct):
    type: str
    text: str | None = None


class _Message(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_Part] | None = None
    tool_calls: list[Any] | None = None

    def turn(self) -> dict[str, str]:
        if self.role in ("tool", "function") or self.tool_calls:
            raise unsupported("a tool message", "send only system, user and assistant text")
        role = "system" if self.role == "developer" else self.role
        if not isinstance(self.content, list):
            return {"role": role, "content": self.content or ""}
        if other := next((part for part in self.content if part.type != "text" or part.text is None), None):
            raise unsupported(f"content of type {other.type[:40]!r}", 'send {"type": "text", "text": "…"}')
        return {"role": role, "content": "\n".join(part.text or "" for part in self.content)}


class _StreamOptions(msgspec.Struct):
    include_usage: bool | None = None


class ChatRequest(_Options):
    messages: list[_Message]
    model: str | None = None
    stream: bool = False
    stream_options: _StreamOptions = msgspec.field(default_factory=_StreamOptions)
    max_completion_tokens: int | None = None
    stop: str | list[str] | None = None

    def inputs(self) -> dict[str, Tensor]:
        turns = [message.turn() for message in self.messages]
        last = max((i for i, turn in enumerate(turns) if turn["role"] != "system"), default=None)
        if last is None or turns[last]["role"] != "user":
            raise InvalidRequest("messages must end with the user's question")
        values = {name: getattr(self, name, None) for name in OPTIONS}
        if self.max_completion_tokens is not None:
            values["max_tokens"] = self.max_completion_tokens
        if self.seed:
            # OpenAI's seeds may be negative.
            values["seed"] = self.seed % 2**64
        query = turns.pop(last)["content"]
        return one_row(query=query, **values | {"history": turns or None, "stop_words": self.stop})


def read_chat_request(body: dict[str, Any]) -> ChatRequest:
    given = {name: value for name, value in body.items() if value is not None}
    for name in sorted(given.keys() - ChatRequest.__struct_fields__ - _IGNORED):
        if given[name] not in _NEUTRAL.get(name, ()):
            raise unsupported(name[:80])
    try:
        return msgspec.convert(given, ChatRequest)
    except msgspec.ValidationError as error:
        raise InvalidRequest(str(error)[:300]) from None

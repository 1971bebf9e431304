"""Reads an OpenAI chat request into a question and its options."""

import json
from typing import Any, Literal

import msgspec

from triton_rag.errors import InvalidRequest
from triton_rag.gateway.errors import unsupported
from triton_rag.gateway.exchange import convert
from triton_rag.gateway.routes.appendix import AppendSources, without_appendix
from triton_rag.gateway.routes.unused_fields import check_unused_fields
from triton_rag.protocol.options import OPTIONS, AskOptions, optional_fields
from triton_rag.settings.server import Limits

# Each option is a field, except those that come from `model`, `messages` and `stop`.
_OPTION_FIELDS = optional_fields(AskOptions, "collection", "history", "stop_words", "progress")
_Options: Any = msgspec.defstruct("Options", _OPTION_FIELDS, kw_only=True)


class MessagePart(msgspec.Struct):
    type: str
    text: str | None = None


class ChatMessage(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[MessagePart] | None = None
    refusal: str | None = None

    def turn(self) -> dict[str, str]:
        role = "system" if self.role == "developer" else self.role
        if isinstance(self.content, list):
            return {"role": role, "content": "\n".join(part.text for part in self.content if part.text)}
        return {"role": role, "content": self.content or self.refusal or ""}

    def check_is_text(self) -> None:
        for part in self.content if isinstance(self.content, list) else ():
            if part.type != "text" or part.text is None:
                raise unsupported(f"content of type {part.type[:40]!r}", 'send {"type": "text", "text": "…"}')


class NamedSchema(msgspec.Struct):
    schema: dict[str, Any]


class ResponseFormat(msgspec.Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    def schema(self) -> dict[str, Any] | None:
        if self.type != "json_schema":
            return {"type": "object"} if self.type == "json_object" else None
        if not self.json_schema:
            raise InvalidRequest('response_format needs "json_schema": {"name": "…", "schema": {…}}')
        return self.json_schema.schema


class StreamOptions(msgspec.Struct):
    include_usage: bool | None = None


class SharedFields(_Options, kw_only=True):  # type: ignore[call-arg]
    """What a chat request has in common with one for a response."""

    model: str | None = None
    stream: bool = False
    user: str | None = None
    append_sources: AppendSources = False


class ChatRequest(SharedFields):
    messages: list[ChatMessage]
    tools: list[Any] | None = None
    functions: list[Any] | None = None
    stream_options: StreamOptions | None = None
    progress: bool | None = None
    max_completion_tokens: int | None = None
    stop: str | list[str] | None = None
    response_format: ResponseFormat | None = None

    def check_offers_no_tools(self) -> None:
        """An agent that takes the LLM for its planner would otherwise never learn why no tool is called."""
        for name in ("tools", "functions"):
            if getattr(self, name):
                raise unsupported(name, f"{self.model} cannot call tools, so leave them out")

    def conversation(self, limits: Limits) -> tuple[str, list[dict[str, str]]]:
        """Returns the question and its history, without the tool calls and images of earlier turns."""
        spoken = [each for each in self.messages if each.role not in ("tool", "function")]
        spoken = [each for each in spoken if each.role == "user" or each.turn()["content"]]
        last = max((i for i, each in enumerate(spoken) if each.role in ("user", "assistant")), default=None)
        if last is None or spoken[last].role != "user":
            raise InvalidRequest("messages must end with the user's question")
        (question := spoken.pop(last)).check_is_text()
        turns = [each.turn() for each in spoken]
        for turn in turns if self.append_sources else ():
            if turn["role"] == "assistant":
                # The LLM would imitate it, with the numbers of another answer's sources.
                turn["content"] = without_appendix(turn["content"])
        return question.turn()["content"], _newest(turns, limits)

    def options(self, limits: Limits) -> dict[str, Any]:
        """Returns the options that the fields give, within what Triton's routes accept."""
        values = {name: getattr(self, name, None) for name in OPTIONS if name != "groups"}
        max_tokens = self.max_tokens if self.max_completion_tokens is None else self.max_completion_tokens
        values["max_tokens"] = None if max_tokens is None else min(max_tokens, limits.max_tokens)
        if self.top_p == 0:
            # Only the likeliest token is left.
            values |= {"top_p": None, "temperature": 0.0}
        if self.seed:
            # OpenAI's seeds may be negative.
            values["seed"] = self.seed % 2**64
        if self.response_format and (schema := self.response_format.schema()) is not None:
            if self.json_schema is not None:
                raise InvalidRequest("give response_format or json_schema, not both")
            values["json_schema"] = schema
        return values | {"stop_words": self.stop}


def _newest(turns: list[dict[str, str]], limits: Limits) -> list[dict[str, str]]:
    """Returns the system messages, and the newest turns that fit. Apps resend a chat however long it is."""
    system = [turn for turn in turns if turn["role"] == "system"]
    chars, kept = len(json.dumps(system, ensure_ascii=False)), list[dict[str, str]]()
    for turn in reversed([turn for turn in turns if turn["role"] != "system"]):
        chars += len(json.dumps([turn], ensure_ascii=False))
        if chars > limits.history_chars or len(system) + len(kept) >= limits.history_messages:
            break
        kept.append(turn)
    return system + kept[::-1]


def read_chat_request(body: dict[str, Any]) -> ChatRequest:
    given = {name: value for name, value in body.items() if value is not None}
    check_unused_fields(given, ChatRequest.__struct_fields__)
    return convert(given, ChatRequest)

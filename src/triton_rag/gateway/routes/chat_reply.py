"""Writes Triton's messages as an OpenAI completion, or as the chunks of one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

import msgspec

from triton_rag.client.results import Details, Source
from triton_rag.gateway.routes.appendix import AppendSources, appendix
from triton_rag.protocol.call import Outputs


class AssistantMessage(TypedDict):
    role: Literal["assistant"]
    content: str | None
    refusal: str | None
    reasoning_content: NotRequired[str]


class Choice(TypedDict):
    index: int
    message: AssistantMessage
    logprobs: None
    finish_reason: Literal["stop", "length"]


class Usage(TypedDict):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class ChatCompletion(TypedDict):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[Choice]
    usage: Usage
    sources: list[Source]
    details: Details


@dataclass
class ChatReply:
    # The completion's `id`, `created` and `model`.
    head: dict[str, Any]
    # Whether the caller expects JSON. It then gets a refusal's words as `refusal`, and not as `content`.
    structured: bool
    append_sources: AppendSources = False
    _written: str = ""

    def whole(self, outputs: Outputs) -> dict[str, Any]:
        details = msgspec.json.decode(outputs["details"][0])
        message = {"role": "assistant", "content": None, "refusal": None}
        message[self.text_field(outputs)] = self.text(outputs, outputs)
        if reasoning := details.get("reasoning"):
            message["reasoning_content"] = reasoning
        return self.head | {
            "object": "chat.completion",
            "choices": _choices("message", message, _finish_reason(details)),
            "usage": _usage(details),
            "sources": _sources(outputs),
            "details": details,
        }

    def opening(self, first: Outputs) -> dict[str, Any]:
        delta = {"role": "assistant", self.text_field(first): ""}
        return self.chunk(_choices("delta", delta), sources=_sources(first))

    def chunks(self, first: Outputs, outputs: Outputs, with_usage: bool) -> Iterator[dict[str, Any]]:
        """Yields the chunks of one message. `first` is the stream's first message."""
        if text := self.text(first, outputs):
            yield self.chunk(_choices("delta", {self.text_field(first): text}))
        if "details" in outputs:
            details = msgspec.json.decode(outputs["details"][0])
            yield self.chunk(_choices("delta", {}, _finish_reason(details)), details=details)
            if with_usage:
                yield self.chunk([], usage=_usage(details))

    def chunk(self, choices: list[dict[str, Any]], **fields: Any) -> dict[str, Any]:
        return self.head | {"object": "chat.completion.chunk", "choices": choices, **fields}

    def text(self, first: Outputs, outputs: Outputs) -> str:
        """Returns the text of one message. Any appendix follows that of the last."""
        text = outputs.get("response", [""])[0]
        self._written += text
        if self.append_sources and not self.structured and "details" in outputs and "sources" in first:
            sources = [Source(**each) for each in msgspec.json.decode(first["sources"][0])]
            details = Details.model_validate_json(outputs["details"][0])
            text += appendix(self._written, sources, details, self.append_sources == "warnings")
        return text

    def text_field(self, first: Outputs) -> str:
        if not self.structured:
            return "content"
        if "details" in first:
            refused = msgspec.json.decode(first["details"][0])["finish_reason"] == "no_answer"
        else:
            # Under a schema, only a refusal has no sources, so a stream's first message tells.
            refused = first.get("sources") == ["[]"]
        return "refusal" if refused else "content"


def _sources(outputs: Outputs) -> msgspec.Raw:
    return msgspec.Raw(outputs["sources"][0] if "sources" in outputs else "[]")


def _choices(field: str, value: dict[str, Any], finish_reason: str | None = None) -> list[dict[str, Any]]:
    return [{"index": 0, field: value, "logprobs": None, "finish_reason": finish_reason}]


def _finish_reason(details: dict[str, Any]) -> str:
    """Returns OpenAI's nearest reason, since strict clients accept no other. Ours stays in `details`."""
    return "stop" if details["finish_reason"] in ("stop", "no_answer") else "length"


def _usage(details: dict[str, Any]) -> dict[str, int]:
    counts = {name: details[name] for name in ("prompt_tokens", "completion_tokens")}
    return counts | {"total_tokens": sum(counts.values())}

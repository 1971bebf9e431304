"""Words a chat completion request for one kind of server, and for what its model has refused so far."""

from typing import Any

import msgspec

from triton_rag.rag.generation.hosted.protocol import Refused
from triton_rag.rag.generation.model import Prompt, Sampling
from triton_rag.settings.llm import LlmSettings

# Servers keep a seed in 32 or 64 bits, with or without a sign. All of them take this range.
_SEED_RANGE = 2**31
# Each kind's own names for our fields. An empty name leaves the field out.
_FIELD_NAMES = {
    "llama.cpp": {"repetition_penalty": "repeat_penalty"},
    "openai": {"chat_template_kwargs": "", "max_tokens": "max_completion_tokens"},
}
# The values of `reasoning_effort` that turn thinking off or down. Each of OpenAI's models takes other ones.
_LEAST_EFFORTS = {"ollama": ("none",), "openai": ("none", "minimal", "low")}
# OpenAI names the field, and Ollama has only these words.
_EFFORT_REFUSALS = ("reasoning", "invalid reasoning value", "invalid think value")
# The room for thinking that a model will neither drop nor show. We cut the answer itself at its limit.
_HIDDEN_THINKING_TOKENS = 4096


class Requests:
    def __init__(self, settings: LlmSettings) -> None:
        self._settings, self._kind = settings, settings.server
        self._efforts = list(_LEAST_EFFORTS.get(self._kind, ()))
        self._names = _FIELD_NAMES.get(settings.server, {}) | settings.rename_fields
        # OpenAI's models refuse a temperature exactly when they cannot stop thinking.
        self._always_thinks = False

    def body(self, prompt: Prompt, sampling: Sampling, strict: bool) -> dict[str, Any]:
        """An option that the caller left alone is not sent, since some servers refuse unknown fields."""
        body = msgspec.to_builtins(sampling) | {
            "model": self._settings.model,
            "messages": [{"role": role, "content": text} for role, text in prompt.messages],
            "max_tokens": prompt.max_tokens + self._always_thinks * _HIDDEN_THINKING_TOKENS,
            "temperature": None if self._always_thinks else sampling.temperature,
            "seed": sampling.seed % _SEED_RANGE if sampling.temperature else None,
            "stream": True,
            "stream_options": {"include_usage": True},
            "chat_template_kwargs": self._settings.template_variables | {"enable_thinking": prompt.thinking},
            "reasoning_effort": self._efforts[0] if self._efforts and not prompt.thinking else None,
            "response_format": sampling.json_schema and self._format(sampling.json_schema, strict),
            "json_schema": None,
            # We look for these ourselves, so that they work alike everywhere and leave thinking alone.
            "stop_words": None,
        }
        named = {self._names.get(name, name): value for name, value in body.items() if value is not None}
        return {name: value for name, value in named.items() if name} | self._settings.options

    def learn(self, body: dict[str, Any], refusal: Refused) -> None:
        """Keeps later requests from having the field as it is in this one."""
        # One that is only out of range is the caller's fault, and must not change others' requests.
        if refusal.field == "temperature" and "unsupported" in str(refusal).lower():
            self._always_thinks = True
        elif refusal.field.startswith(_EFFORT_REFUSALS) and body.get("reasoning_effort") in self._efforts:
            self._efforts.remove(body["reasoning_effort"])

    def recognize(self, fingerprint: str | None) -> None:
        """Ollama takes the default kind's requests with no error, and thinks through the whole answer."""
        if fingerprint == "fp_ollama" and self._kind == "vllm":
            self._kind, self._efforts = "ollama", list(_LEAST_EFFORTS["ollama"])

    def _format(self, schema_text: str, strict: bool) -> dict[str, Any]:
        schema = msgspec.json.decode(schema_text)
        # Version 1.2.1 takes the whole of OpenAI's wrapper for the schema, and so enforces nothing.
        if self._kind == "trtllm-serve":
            return {"type": "json", "schema": schema}
        # OpenAI enforces a schema only with this flag, but then refuses one with optional properties.
        flag = {"strict": True} if strict and self._kind == "openai" else {}
        return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, **flag}}

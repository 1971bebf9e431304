"""Reads one row of a caller's inputs, and refuses what is malformed or over a limit."""

import secrets
from typing import Any, Literal, TypeVar

import msgspec

from triton_rag.errors import InvalidRequest
from triton_rag.index.access.filters import parse_filter
from triton_rag.rag.model import Message, Question
from triton_rag.serving.calls import Tensors
from triton_rag.serving.request import Request, Route, Sampling
from triton_rag.settings.pipeline import Pipeline

T = TypeVar("T")

_SEARCH_PASSAGES = 10
_NAME_CHARS = 200
_MAX_TEMPERATURE = 2
# Dividing logits by less than this overflows, and the result would be greedy anyway.
_MIN_TEMPERATURE = 0.01


class _Turn(msgspec.Struct):
    role: Literal["system", "user", "assistant"]
    content: str


class RowReader:
    """An empty string counts as an input left out, since the rows of a call all have the same inputs."""

    def __init__(self, inputs: Tensors, pipeline: Pipeline) -> None:
        self._inputs, self._pipeline, self._limits = inputs, pipeline, pipeline.limits

    def request(self, text_input: str, route: Route, request_id: str, received: float) -> Request:
        if route == "llm_text":
            name, limit = "text_input", self._limits.text_input_chars
        else:
            name, limit = "query", self._limits.query_chars
        if not (text := _decode(self._inputs[text_input][0], name, limit)).strip():
            raise InvalidRequest(f"{name} is empty")
        turns = self._history()
        timeout_ms = self._whole_number("timeout_ms", self._limits.timeout_ms)
        max_passages = self._whole_number("max_passages", self._limits.max_passages)
        question = Question(
            text=text,
            history=[Message(turn.role, turn.content) for turn in turns if turn.role != "system"],
            collection=self._text("collection", _NAME_CHARS) or None,
            filter=self._filter(),
            groups=self._json("groups", list[str], self._limits.filter_chars, '["team"]') or [],
            max_passages=max_passages or (_SEARCH_PASSAGES if route == "rag_search" else None),
        )
        return Request(
            id=request_id,
            route=route,
            received=received,
            deadline=received + (timeout_ms or self._pipeline.admission.default_timeout_ms) / 1000,
            question=question,
            instructions="\n\n".join(turn.content for turn in turns if turn.role == "system"),
            sampling=self._sampling(),
        )

    def _sampling(self) -> Sampling:
        temperature, top_p = self._value("temperature", 0.0), self._value("top_p", 1.0)
        if not 0 <= temperature <= _MAX_TEMPERATURE:
            raise InvalidRequest(f"temperature must be from 0 to {_MAX_TEMPERATURE}, not {temperature:g}")
        if not 0 < top_p <= 1:
            raise InvalidRequest(f"top_p must be above 0 and at most 1, not {top_p:g}")
        return Sampling(
            max_tokens=self._whole_number("max_tokens", self._limits.max_tokens),
            temperature=temperature if round(temperature, 4) >= _MIN_TEMPERATURE else 0.0,
            top_p=top_p,
            seed=self._value("seed", secrets.randbits(32)),
            stop_words=self._stop_words(),
        )

    def _stop_words(self) -> list[str]:
        words: Any = self._inputs.get("stop_words", ())
        if len(words) > self._limits.stop_words:
            raise InvalidRequest(
                f"stop_words has {len(words)} entries; the limit is {self._limits.stop_words}"
            )
        return [
            _decode(word, "an entry of stop_words", self._limits.stop_word_chars) for word in words if word
        ]

    def _history(self) -> list[_Turn]:
        example = '[{"role": "user", "content": "…"}, {"role": "assistant", "content": "…"}]'
        turns = self._json("history", list[_Turn], self._limits.history_chars, example) or []
        if len(turns) > self._limits.history_messages:
            raise InvalidRequest(
                f"history has {len(turns)} messages; the limit is {self._limits.history_messages}"
            )
        return turns

    def _filter(self) -> dict[str, Any]:
        value = self._json("filter", dict[str, Any], self._limits.filter_chars, '{"team": "storage"}') or {}
        parse_filter(value)
        return value

    def _json(self, name: str, kind: type[T], limit: int, example: str) -> T | None:
        if not (text := self._text(name, limit)).strip():
            return None
        try:
            return msgspec.json.decode(text, type=kind)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InvalidRequest(f"{name} must be JSON like {example}: {error}") from None

    def _text(self, name: str, limit: int) -> str:
        return _decode(self._inputs[name][0], name, limit) if name in self._inputs else ""

    def _whole_number(self, name: str, limit: int) -> int | None:
        if (value := self._value(name, None)) is not None and not 1 <= value <= limit:
            raise InvalidRequest(f"{name} must be from 1 to {limit}, not {value}")
        return value

    def _value(self, name: str, default: Any) -> Any:
        return self._inputs[name][0].item() if name in self._inputs else default


def _decode(raw: bytes, name: str, limit: int) -> str:
    try:
        # A character takes at most four bytes, so a huge input is refused without being decoded.
        if len(raw) <= 4 * limit and len(text := raw.decode()) <= limit:
            return text
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"{name} is not valid UTF-8 (at byte {error.start})") from None
    raise InvalidRequest(f"{name} is too long; the limit is {limit} characters")

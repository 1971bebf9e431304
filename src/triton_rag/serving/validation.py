"""Reads one row of a caller's inputs, and rejects what is malformed or over a limit."""

import secrets
from typing import Any

import msgspec

from triton_rag.errors import InvalidRequest
from triton_rag.protocol.options import OPTIONS, Option
from triton_rag.rag.generation.model import NoLlm, Sampling
from triton_rag.rag.model import Message, Question
from triton_rag.search.filters import parse_filter
from triton_rag.serving.calls import Tensors
from triton_rag.serving.json_schema import checked_schema
from triton_rag.serving.request import LLM_ROUTES, Request, Route
from triton_rag.settings.pipeline import Pipeline
from triton_rag.settings.server import Limits

_SEARCH_PASSAGES = 10
# Dividing logits by less than this overflows, and the result would be greedy anyway.
_MIN_TEMPERATURE = 0.01


def read_request(
    inputs: Tensors, text_input: str, route: Route, request_id: str, received: float, pipeline: Pipeline
) -> Request:
    """Builds the request from one row. `text_input` names the input that holds the question."""
    text = read_text(inputs[text_input][0], "text_input" if route in LLM_ROUTES else "query", pipeline.limits)
    options = read_options(inputs, pipeline.limits)
    if pipeline.llm.engine == "none" and route not in ("rag_search", "rag_embed"):
        raise NoLlm
    if pipeline.llm.is_native and "json_schema" in options:
        raise InvalidRequest('the native backend cannot follow json_schema; that needs engine = "trtllm"')
    turns = options.get("history", [])
    question = Question(
        text=text,
        history=[Message(**turn) for turn in turns if turn["role"] != "system"],
        instructions="\n\n".join(turn["content"] for turn in turns if turn["role"] == "system"),
        collection=options.get("collection"),
        collections=_collections(options),
        filter=options.get("filter", {}),
        explain=options.get("explain", False),
        effort=options.get("effort"),
        groups=options.get("groups", []),
        max_passages=options.get("max_passages", _SEARCH_PASSAGES if route == "rag_search" else None),
    )
    parse_filter(question.filter)
    return Request(
        id=request_id,
        route=route,
        received=received,
        deadline=received + options.get("timeout_ms", pipeline.admission.default_timeout_ms) / 1000,
        question=question,
        sampling=_sampling(options),
        max_tokens=options.get("max_tokens"),
        progress=options.get("progress", False),
    )


def read_text(raw: bytes, name: str, limits: Limits) -> str:
    """Returns the text of `query` or `text_input`."""
    if not (text := _decode(raw, name, getattr(limits, f"{name}_chars"))).strip():
        raise InvalidRequest(f"{name} is empty")
    return text


def read_options(inputs: Tensors, limits: Limits) -> dict[str, Any]:
    """Returns the options that the row gives, each checked against its declaration.

    An empty string counts as an option left out, because all rows of a call must have the same inputs.
    """
    given = {name: _read(name, OPTIONS[name], row, limits) for name, row in inputs.items() if name in OPTIONS}
    return {name: value for name, value in given.items() if value is not None}


def _sampling(options: dict[str, Any]) -> Sampling:
    temperature, schema = options.get("temperature", 0.0), options.get("json_schema")
    return Sampling(
        temperature=temperature if round(temperature, 4) >= _MIN_TEMPERATURE else 0.0,
        top_p=options.get("top_p", 1.0),
        top_k=max(0, options.get("top_k", 0)),
        seed=options.get("seed", secrets.randbits(32)),
        frequency_penalty=options.get("frequency_penalty", 0.0),
        presence_penalty=options.get("presence_penalty", 0.0),
        repetition_penalty=options.get("repetition_penalty", 1.0),
        stop_words=options.get("stop_words", []),
        json_schema=None if schema is None else checked_schema(schema),
    )


def _collections(options: dict[str, Any]) -> list[str]:
    if (names := options.get("collections")) is None:
        return []
    # An empty list must not fall back to the default collection, which would widen it.
    if not names:
        raise InvalidRequest("collections is empty; name at least one, or leave it out")
    if "collection" in options:
        raise InvalidRequest("give collection or collections, not both")
    if not all(names):
        raise InvalidRequest("collections has an empty name")
    return list(dict.fromkeys(names))


def _read(name: str, option: Option, row: Any, limits: Limits) -> Any:
    limit = _limit(option.limit, limits)
    if option.repeated:
        _check_count(name, option, len(row), limits)
        return [_decode(entry, f"an entry of {name}", limit) for entry in row if entry]
    if option.datatype != "BYTES":
        return _check_number(name, option, row[0].item(), limit)
    text = _decode(row[0], name, limit)
    if text and option.rule and not option.rule[1](text):
        raise InvalidRequest(f"{name} must be {option.rule[0]}, not {text!r}")
    if not option.json:
        return text or None
    try:
        value = msgspec.json.decode(text, type=option.json[0]) if text.strip() else None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidRequest(f"{name} must be JSON like {option.json[1]}: {error}") from None
    _check_count(name, option, len(value or ()), limits)
    return value


def _limit(number_or_setting: int | str | None, limits: Limits) -> Any:
    return getattr(limits, number_or_setting) if isinstance(number_or_setting, str) else number_or_setting


def _check_number(name: str, option: Option, value: float, limit: int | None) -> float:
    if limit and not 1 <= value <= limit:
        raise InvalidRequest(f"{name} must be from 1 to {limit}, not {value}")
    if option.rule and not option.rule[1](value):
        raise InvalidRequest(f"{name} must be {option.rule[0]}, not {value:g}")
    return value


def _check_count(name: str, option: Option, count: int, limits: Limits) -> None:
    if option.items and count > (limit := _limit(option.items[1], limits)):
        raise InvalidRequest(f"{name} has {count} {option.items[0]}; the limit is {limit}")


def _decode(raw: bytes, name: str, limit: int) -> str:
    try:
        # A character takes at most four bytes, so a huge input is refused without being decoded.
        if len(raw) <= 4 * limit and len(text := raw.decode()) <= limit:
            return text
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"{name} is not valid UTF-8 (at byte {error.start})") from None
    raise InvalidRequest(f"{name} is too long; the limit is {limit} characters")

"""Decides what becomes of the fields of a request that the gateway does not use."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from rapidfuzz.distance import OSA

from triton_rag.errors import InvalidRequest
from triton_rag.gateway.errors import unsupported
from triton_rag.protocol.options import SearchOptions

_MAX_FIELDS = 256
# These would change the answer in a way that we cannot, so they may only have a value that asks for nothing.
_NEUTRAL: dict[str, list[Any]] = {
    "function_call": ["none", "auto"],
    "logit_bias": [{}],
    "logprobs": [False],
    "modalities": [["text"]],
    "n": [1],
    "tool_choice": ["none", "auto"],
    "top_logprobs": [0],
}
_CHAT_FIELDS = {"collection": "model", "history": "messages", "stop_words": "stop"}
# Our own options, each with its field in a chat. A slip in one must not pass for an app's own field.
_OURS = {
    name: _CHAT_FIELDS.get(name, name)
    for name in (*SearchOptions.__annotations__, *_CHAT_FIELDS, "json_schema", "priority", "user")
}


def check_unused_fields(given: dict[str, Any], used: Collection[str]) -> None:
    """Refuses the fields that it would be wrong to ignore. All others are the app's own business."""
    # OpenAI's Python client unpacks `extra_body`. Other clients send it as it is.
    packed = given["extra_body"] if isinstance(given.get("extra_body"), dict) else {}
    if len(given) + len(packed) > _MAX_FIELDS:
        raise InvalidRequest(f"the body has more than {_MAX_FIELDS} fields")
    for name in sorted(given.keys() - used):
        if name in _NEUTRAL and given[name] not in _NEUTRAL[name]:
            raise unsupported(name)
        if meant := _meant(name):
            raise unsupported(name[:80], f"did you mean {meant}?")
    for name in packed:
        if meant := _meant(name):
            raise unsupported("extra_body", f"send {meant} as a field of the body itself")


def check_unused_query(names: Iterable[str]) -> None:
    """Refuses our fields in the URL of a route that does not read them there, as other routes do."""
    for name in names:
        if _meant(name):
            raise unsupported(f"{name[:80]} in this route's URL", "chat and search take it in the body")


def _meant(name: str) -> str | None:
    """Returns the field of ours that differs from this name by at most case, punctuation and one letter."""
    letters = re.sub(r"[\W_]", "", name[:80].lower())
    distance, nearest = min((OSA.distance(letters, ours.replace("_", "")), ours) for ours in _OURS)
    return _OURS[nearest] if distance <= 1 else None

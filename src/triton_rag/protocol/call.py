"""Describes one request to a Triton route, in a form that every transport can send."""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from triton_rag.errors import InvalidRequest
from triton_rag.protocol.errors import Unreachable
from triton_rag.protocol.options import option_named

# Maps an output's name to its values, one for each row.
Outputs = dict[str, list[Any]]
# A step cannot read Triton's `priority`. Searches and calls of several rows repeat it under this name.
PRIORITY_COPY = "rag_priority"
_WITHOUT_DETAILS = ("health", "rag_cancel")
_RANGES = {"INT32": range(-(2**31), 2**31), "UINT64": range(2**64)}


class Tensor(NamedTuple):
    datatype: str
    shape: list[int]
    # The values of all rows, in one flat list.
    data: list[Any]


@dataclass(frozen=True)
class RouteCall:
    route: str
    inputs: dict[str, Tensor]
    priority: int | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    traceparent: str | None = None
    # Triton's `timeout` parameter. If it is None, `timeout_ms` is used.
    queue_timeout_us: int | None = None

    @property
    def streams(self) -> bool:
        return self.route.endswith("_stream")

    @property
    def timeout_ms(self) -> int | None:
        """Returns the rows' longest timeout. A malformed one is skipped, for the server to reject."""
        values = self.inputs["timeout_ms"].data if "timeout_ms" in self.inputs else []
        return max((value for value in values if isinstance(value, int) and 0 < value < 2**31), default=None)

    def parameters(self) -> dict[str, int]:
        """Returns Triton's request parameters. Only its `timeout` can end a request that is still queued."""
        timeout_us = self.queue_timeout_us or (self.timeout_ms and self.timeout_ms * 1000)
        named = {"priority": self.priority, "timeout": timeout_us}
        is_wide = any(tensor.shape[0] > 1 for tensor in self.inputs.values())
        if (is_wide or self.route in ("rag_search", "rag_embed")) and self.priority != 2:
            named[PRIORITY_COPY] = self.priority
        return {name: value for name, value in named.items() if value is not None}

    def own_reply(self, outputs: Outputs) -> Outputs:
        """Returns Triton's reply, unless it is another request's. `serving/quirks/hand_over.py` says why."""
        if self.route in _WITHOUT_DETAILS:
            return outputs
        # Such a reply can also have lost its details, and kept the rest.
        if any(self.id not in details for details in outputs.get("details") or [""]):
            raise Unreachable("Triton gave the reply to another request; try again shortly")
        return outputs

    def values(self) -> dict[str, Any]:
        """Returns the inputs of a one-row call as plain values."""
        return {name: t.data if option_named(name).repeated else t.data[0] for name, t in self.inputs.items()}


def one_row(**values: Any) -> dict[str, Tensor]:
    """Returns a one-row tensor for each value that is not None."""
    return {name: _tensor(name, value) for name, value in values.items() if value is not None}


def text_rows(texts: list[str]) -> Tensor:
    return Tensor("BYTES", [len(texts), 1], texts)


def first_row(outputs: Outputs) -> dict[str, Any]:
    """Returns a reply of one row as plain values. Every output but `response` is JSON."""
    return {name: rows[0] if name == "response" else json.loads(rows[0]) for name, rows in outputs.items()}


def cancellation(call: RouteCall) -> RouteCall:
    return RouteCall("rag_cancel", one_row(request_id=call.id))


def check_priority(priority: object) -> None:
    if priority is not None and (type(priority) is not int or not 1 <= priority <= 3):
        raise InvalidRequest("priority must be 1 (first), 2 or 3")


def _tensor(name: str, value: Any) -> Tensor:
    if (option := option_named(name)).repeated:
        # A tensor cannot be empty, and the server skips an empty word.
        words = [value] if isinstance(value, str) else list(value) or [""]
        return Tensor(option.datatype, [1, len(words)], words)
    if option.json:
        try:
            value = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidRequest(f"{name} cannot be written as JSON: {error}") from None
    # Triton's HTTP server answers such a number with status 500, before any check of ours can run.
    if isinstance(value, int) and value not in _RANGES.get(option.datatype, (value,)):
        raise InvalidRequest(f"{name} has a value that does not fit {option.datatype}")
    return Tensor(option.datatype, [1, 1], [value])

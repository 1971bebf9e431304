"""The engine socket's messages: one JSON object a line.

To the engine:    {"generate": Job},  {"next_tokens": Job}  or  {"abort": job id}
From the engine:  {"events": [Event, …]}, one for each engine step,  or  {"status": Status}, twice a second
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

MAX_LINE_BYTES = 64 << 20
REJECTED = "rejected"


class Event(NamedTuple):
    job_id: str
    token_ids: list[int]
    # "stop" or "length" on a job's last event. With an error it is `REJECTED`, or None if the engine failed.
    finish_reason: str | None = None
    error: str | None = None
    # For `next_tokens`: pairs of a token and its log probability. Empty if the engine cannot tell.
    logprobs: Sequence[tuple[int, float]] = ()


@dataclass(frozen=True)
class Status:
    running: int
    waiting: int
    # How long the engine has had work without producing a token.
    stalled_seconds: float
    # The fields of `EngineStats`.
    stats: dict[str, Any]


def encode(message: dict[str, Any]) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"

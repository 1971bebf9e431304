"""Two ways to offer load to anything that can be awaited."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, takewhile
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")


@dataclass
class Result:
    """One request. Times are seconds from when it was due to be sent."""

    seconds: float
    error: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    first_token_seconds: float = 0.0
    stages_ms: dict[str, float] = field(default_factory=dict)
    sources: list[dict[str, Any]] = field(default_factory=list)
    # The pieces in which the text arrived.
    events: int = 1
    # Empty if the answer was held back.
    text: str = ""
    # False if it ended before or after a steady state.
    is_timed: bool = True


@dataclass(frozen=True)
class Load(Generic[T]):
    # Takes an item and the `time.monotonic()` at which it was due.
    send: Callable[[T, float], Awaitable[Result]]
    items: Sequence[T]

    async def at_concurrency(self, clients: int, seconds: float = 0, endless: Iterable[T] = ()) -> "Run":
        """With `seconds`, it goes on into `endless`, and times only the steady state.

        That starts once there are as many answers as clients, and ends while every client is still asking.
        """
        results: dict[int, Result] = {}
        began, ended = math.inf if seconds else time.monotonic(), 0.0
        pending = enumerate(chain(self.items, takewhile(lambda _: seconds and not ended, endless)))

        async def client() -> None:
            nonlocal began, ended
            for position, item in pending:
                results[position] = result = await self.send(item, time.monotonic())
                result.is_timed = began <= (now := time.monotonic()) and not ended
                if len(results) == clients:
                    began = min(began, now)
                if seconds and now >= began + seconds:
                    ended = ended or now

        await asyncio.gather(*(client() for _ in range(clients)))
        return Run([results[position] for position in sorted(results)], (ended or time.monotonic()) - began)

    async def at_rate(self, per_second: float) -> "Run":
        """Random arrivals that average exactly this rate, and do not wait for earlier answers."""
        rng, began = random.Random(0), time.monotonic()
        offsets = sorted(rng.uniform(0, len(self.items) / per_second) for _ in self.items)
        sending = []
        for item, offset in zip(self.items, offsets, strict=True):
            await asyncio.sleep(began + offset - time.monotonic())
            sending.append(asyncio.ensure_future(self.send(item, began + offset)))
        return Run(await asyncio.gather(*sending), time.monotonic() - began)


@dataclass(frozen=True)
class Run:
    # In the order of the items.
    results: list[Result]
    seconds: float

    def figures(self) -> dict[str, Any]:
        good = [result for result in self.results if result.is_timed and not result.error]
        decoding = [result for result in good if result.completion_tokens > 1]
        stages = dict.fromkeys(stage for result in good for stage in result.stages_ms)
        return {
            "requests": len(self.results),
            "errors": sum(bool(result.error) for result in self.results),
            "seconds": self.seconds,
            "first_error": next((result.error for result in self.results if result.error), None),
            "requests_per_s": len(good) / self.seconds,
            "tokens_per_s": sum(result.completion_tokens for result in good) / self.seconds,
            "mean_prompt_tokens": sum(result.prompt_tokens for result in good) / max(len(good), 1),
            "mean_events": sum(result.events for result in good) / max(len(good), 1),
            "latency_ms": _percentiles([1000 * result.seconds for result in good]),
            "first_token_ms": _percentiles([1000 * result.first_token_seconds for result in good]),
            "between_tokens_ms": _percentiles(
                [1000 * (r.seconds - r.first_token_seconds) / (r.completion_tokens - 1) for r in decoding]
            ),
            "stages_ms": {
                stage: _percentiles([result.stages_ms[stage] for result in good if stage in result.stages_ms])
                for stage in stages
            },
        }


def _percentiles(values: list[float]) -> dict[str, float | None]:
    return {
        f"p{rank}": round(float(np.percentile(values, rank)), 2) if values else None for rank in (50, 95, 99)
    }

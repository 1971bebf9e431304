"""Limits how many requests each key or signed-in user makes."""

import math
import time

from triton_rag.gateway.auth.caller import Caller
from triton_rag.gateway.errors import HttpError


class RateLimiter:
    """Keeps a token bucket for each account, which holds a minute's requests and refills evenly."""

    def __init__(self) -> None:
        # For each account: how many requests it had left, and when that was counted.
        self._buckets: dict[str | None, tuple[float, float]] = {}

    def admit(self, caller: Caller) -> None:
        if (limit := caller.rate_limit) and (left := self._left(caller.account, limit)) < 1:
            wait = math.ceil((1 - left) * 60 / limit)
            message = f"you may make {limit} requests a minute; try again in {wait} s"
            raise HttpError(429, "rate_limit_exceeded", message, retry_after=wait)
        self.charge(caller, 1)

    def charge(self, caller: Caller, requests: int) -> None:
        """Counts requests. A bucket may go below zero, so that a call with more rows than the limit runs."""
        if limit := caller.rate_limit:
            self._buckets[caller.account] = self._left(caller.account, limit) - requests, time.monotonic()

    def _left(self, account: str | None, limit: int) -> float:
        left, then = self._buckets.get(account, (limit, time.monotonic()))
        return min(limit, left + (time.monotonic() - then) * limit / 60)

"""Durations as `details` reports them."""

import time


def ms_since(began: float) -> float:
    return round((time.monotonic() - began) * 1000, 2)

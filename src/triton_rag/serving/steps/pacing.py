"""Joins the pieces of streams, since a message costs far more than a token costs the card.

Each message blocks the event loop until Triton has taken it, while new requests and first tokens wait.
"""

import time
from collections.abc import AsyncIterable, Callable

_UNPACED_STREAMS = 8
_MESSAGES_PER_SECOND = 1000
_SHARE_OF_THE_LOOP = 1 / 3
_LONGEST_GAP_SECONDS = 1
_WEIGHT_OF_THE_LATEST = 0.02


class Pacer:
    def __init__(self, count_streams: Callable[[], int], clock: Callable[[], float] = time.monotonic) -> None:
        self._count_streams, self._clock = count_streams, clock
        self._seconds_a_message = 0.0

    async def forward(self, pieces: AsyncIterable[str], send: Callable[[str], None]) -> None:
        """Sends one stream's text. Its first piece never waits."""
        held, due = "", 0.0
        async for piece in pieces:
            if (held := held + piece) and (now := self._clock()) >= due:
                send(held)
                taken = self._clock() - now
                self._seconds_a_message += _WEIGHT_OF_THE_LATEST * (taken - self._seconds_a_message)
                held, due = "", now + self._gap()
        if held:
            send(held)

    def _gap(self) -> float:
        turn = max(1 / _MESSAGES_PER_SECOND, self._seconds_a_message / _SHARE_OF_THE_LOOP)
        return min((self._count_streams() - _UNPACED_STREAMS) * turn, _LONGEST_GAP_SECONDS)

import asyncio
from types import SimpleNamespace

import pytest

from triton_rag.serving.steps.pacing import Pacer


def forwarded(pieces, streams, seconds_a_piece=0.0, seconds_a_message=0.0):
    clock, sent = SimpleNamespace(now=0.0), []

    async def written():
        for piece in pieces:
            clock.now += seconds_a_piece
            yield piece

    def send(text):
        clock.now += seconds_a_message
        sent.append(text)

    asyncio.run(Pacer(lambda: streams, lambda: clock.now).forward(written(), send))
    assert "".join(sent) == "".join(pieces)
    return sent


@pytest.mark.parametrize(("streams", "messages"), [(1, ["a", "b", "c"]), (1_000_000, ["a", "bc"])])
def test_only_a_crowd_joins_pieces_and_never_the_first(streams, messages):
    assert forwarded(["", "a", "b", "c"], streams) == messages


def test_slow_messages_carry_more_text():
    quick, slow = (forwarded("a" * 9000, 108, 0.01, seconds)[-2] for seconds in (0, 0.002))
    assert (len(quick), len(slow)) == pytest.approx((10, 60), abs=1)


def test_no_stream_is_silent_for_over_a_second():
    assert max(map(len, forwarded("a" * 100, 1_000_000, 0.25))) == 4

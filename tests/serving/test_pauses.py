import time

import pytest

from triton_rag.serving import runtime
from triton_rag.serving.quirks import pauses
from triton_rag.serving.quirks.pauses import DOUBT_SECONDS, Pauses


class Clock:
    """Stands in for the `time` module, and moves only when it is told to."""

    def __init__(self):
        self.wall, self.slept = time.time(), 0

    def time(self):
        return self.wall + self.slept

    def monotonic(self):
        return self.slept

    def sleep(self, seconds):
        self.slept += seconds


@pytest.mark.parametrize(("gap", "is_pause"), [(0.5, False), (0.7, True), (3600, True), (-3600, False)])
def test_only_a_paused_step_holds_its_reply_and_tells_the_others(tmp_path, monkeypatch, gap, is_pause):
    monkeypatch.setattr(pauses, "time", clock := Clock())
    monkeypatch.setattr(runtime, "time", reader_clock := Clock())
    shared = runtime.Runtime(tmp_path)
    with shared.announce_step("retriever") as mark:
        step = Pauses(mark)
        clock.wall += gap
        step.wait_out()
        step.wait_out()

        assert clock.slept == pytest.approx(DOUBT_SECONDS * is_pause, abs=0.2)
        assert shared.was_just_paused() == is_pause
        reader_clock.wall = time.time() + DOUBT_SECONDS + 1
        assert not shared.was_just_paused()

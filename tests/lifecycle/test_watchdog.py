"""The watchdog's judgement, for the faults that are slow or hard to cause in a real Triton."""

import contextlib
import sqlite3
import time
from collections import Counter, defaultdict
from unittest import mock

import pytest

from triton_rag.errors import Unavailable
from triton_rag.launch import watchdog
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.serving.runtime import Runtime, StepProcess
from triton_rag.settings.pipeline import load_pipeline


@pytest.fixture
def watched(tmp_path, monkeypatch):
    pipeline, counts = load_pipeline("cpu", {"server": {"hang_seconds": 2}}), defaultdict(Counter)
    steps = [StepProcess(model, "running", 0) for model in ("admit", "intake")]
    monkeypatch.setattr(Runtime, "steps", lambda _: steps)
    monkeypatch.setattr(
        watchdog, "read_triton_counts", lambda _: {step.model: counts[step.model].copy() for step in steps}
    )
    with contextlib.closing(TicketLedger(tmp_path / "ledger.sqlite", pipeline)) as ledger:
        dog = watchdog.Watchdog(pipeline.server, Runtime(tmp_path), ledger, mock.Mock(exit_status=None))
        yield mock.Mock(look=dog.look, counts=counts, steps=steps, ledger=ledger)


def test_a_step_is_hung_only_if_requests_wait_and_it_finishes_none(watched):
    watched.counts["admit"]["pending"] = watched.counts["intake"]["pending"] = 5
    for _ in range(10):
        watched.counts["intake"]["batches"] += 1
        assert watched.look() is None

    assert [watched.look() for _ in range(4)] == [None] * 4
    assert "intake finished nothing for 2 s" in watched.look().cause


def test_a_request_that_the_backend_fails_is_a_fault_only_beside_a_pause(watched):
    watched.counts["intake"]["BACKEND"] += 1
    watched.steps[0] = StepProcess("admit", "running", time.time())
    assert watched.look() is None

    watched.steps[1] = StepProcess("intake", "running", time.time())
    assert "intake was paused" in watched.look().cause


def test_a_write_that_the_ledger_loses_is_a_fault(watched):
    with mock.patch.object(watched.ledger, "_db") as database, pytest.raises(Unavailable, match="is full"):
        database.execute.side_effect = sqlite3.OperationalError("database or disk is full")
        watched.ledger.leave(1)

    assert "could not write" in watched.look().cause

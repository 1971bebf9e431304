"""The watchdog's judgement, for the faults that are slow or hard to cause in a real Triton."""

import contextlib
import math
import sqlite3
import sys
import time
from collections import Counter, defaultdict
from unittest import mock

import pytest

from triton_rag.errors import RagError, Unavailable
from triton_rag.launch import restarts, watchdog
from triton_rag.models import onnx_session
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.serving.runtime import Runtime, StepProcess
from triton_rag.serving.steps import batching
from triton_rag.settings.pipeline import load_pipeline


@pytest.fixture
def watched(tmp_path, monkeypatch):
    pipeline, counts = load_pipeline("cpu", {"server": {"hang_seconds": 2}}), defaultdict(Counter)
    steps = [StepProcess(model, "running") for model in ("admit", "intake")]
    monkeypatch.setattr(Runtime, "steps", lambda _: steps)
    monkeypatch.setattr(
        watchdog, "read_triton_counts", lambda _: {step.model: counts[step.model].copy() for step in steps}
    )
    with contextlib.closing(TicketLedger(tmp_path / "ledger.sqlite", pipeline)) as ledger:
        triton = mock.Mock(exit_status=None)
        dog = watchdog.Watchdog(pipeline.server, Runtime(tmp_path), ledger, triton)
        yield mock.Mock(look=dog.look, counts=counts, steps=steps, ledger=ledger, triton=triton)


def test_steps_that_end_with_triton_are_not_blamed_for_its_crash(watched, monkeypatch):
    monkeypatch.setattr(watchdog, "read_triton_counts", mock.Mock(side_effect=ConnectionRefusedError))
    watched.steps[:] = [step._replace(state="dead") for step in watched.steps]
    assert [watched.look() for _ in range(10)] == [None] * 10

    watched.triton.exit_status = 139
    assert "exit status 139" in watched.look().cause


def test_a_step_is_hung_only_if_requests_wait_and_it_finishes_none(watched):
    watched.counts["admit"]["pending"] = watched.counts["intake"]["pending"] = 5
    for _ in range(10):
        watched.counts["intake"]["batches"] += 1
        assert watched.look() is None

    assert [watched.look() for _ in range(4)] == [None] * 4
    assert "intake finished nothing for 2 s" in watched.look().cause


def test_a_step_that_ended_after_a_pause_is_told_from_one_that_died(watched):
    watched.steps[0] = StepProcess("admit", "dead")
    assert watched.look().drain_seconds > 0 and not watched.look().from_pause

    watched.steps[1] = StepProcess("intake", "abandoned")
    assert "intake was paused" in watched.look().cause and watched.look().from_pause


def test_a_request_that_the_backend_fails_for_lack_of_shared_memory_is_a_fault(watched, monkeypatch):
    monkeypatch.setattr(watchdog.shutil, "disk_usage", lambda _: mock.Mock(free=2**20))
    assert watched.look() is None

    watched.counts["intake"]["BACKEND"] += 1
    assert "/dev/shm is full" in watched.look().cause


def test_restarts_that_fail_come_ever_later_until_serve_gives_up(monkeypatch):
    server, delays = mock.Mock(pipeline=load_pipeline("cpu")), []
    server.find_fault.return_value = watchdog.Fault("it died")
    server.restart.side_effect = OSError("No space left")
    monkeypatch.setattr(restarts, "_sleep", lambda seconds, _: delays.append(seconds))
    monkeypatch.setattr(restarts, "PauseClock", lambda: mock.Mock(last_pause=lambda: -math.inf))

    with pytest.raises(RagError, match=r"gave up after 8 restarts .*: No space left"):
        restarts.keep_serving(server, lambda: False)
    assert delays == [0, 0.5, 1, 2, 4, 8, 16, 30]
    assert [call.args[0].spoils_folder for call in server.halt.call_args_list[:3]] == [False, False, True]


@pytest.mark.parametrize("seen_by", ["a step", "serve", "a start"])
def test_pauses_are_no_crash_loop(monkeypatch, seen_by):
    server, delays = mock.Mock(pipeline=load_pipeline("cpu")), []
    server.find_fault.return_value = watchdog.Fault("it ended", from_pause=seen_by == "a step")
    server.restart.side_effect = OSError("no heartbeat") if seen_by == "a start" else None
    last_pause = (lambda: -math.inf) if seen_by == "a step" else time.monotonic
    monkeypatch.setattr(restarts, "PauseClock", lambda: mock.Mock(last_pause=last_pause))
    monkeypatch.setattr(restarts, "_sleep", lambda seconds, _: delays.append(seconds) or len(delays) == 20)

    restarts.keep_serving(server, lambda: False)
    assert delays == [0] * 20
    assert not any(call.args[0].spoils_folder for call in server.halt.call_args_list)


def test_a_step_ends_when_its_gpu_fails_every_call_but_not_for_one_large_batch(monkeypatch):
    def run_step(*results):
        session = mock.Mock(get_inputs=list, get_providers=lambda: ["CUDAExecutionProvider"])
        session.run.side_effect = results
        step = batching.BatchingStep(mock.Mock())
        step.process = lambda _: onnx_session.run(session, {})
        return step._process_groups({0: [mock.Mock()]})

    monkeypatch.setattr(batching.os, "_exit", sys.exit)
    assert str(run_step(RuntimeError("out of memory"), [[0.0]])[0]) == "out of memory"
    with pytest.raises(SystemExit):
        run_step(RuntimeError("illegal memory access"), RuntimeError("illegal memory access"))


def test_a_write_that_the_ledger_loses_is_a_fault(watched):
    with mock.patch.object(watched.ledger, "_db") as database, pytest.raises(Unavailable, match="is full"):
        database.execute.side_effect = sqlite3.OperationalError("database or disk is full")
        watched.ledger.leave(1)

    assert "could not write" in watched.look().cause

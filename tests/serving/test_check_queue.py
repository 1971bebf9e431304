import asyncio
import threading
from types import SimpleNamespace

import pytest

from triton_rag.rag.checks.model import Checked, Signs
from triton_rag.rag.generation.model import Sampling
from triton_rag.rag.model import Question
from triton_rag.serving.request import Request
from triton_rag.serving.steps.checking import CheckQueue, wait_for_more
from triton_rag.settings.pipeline import load_pipeline


def context(tickets=0, pipeline="cpu", **tables):
    ledger = SimpleNamespace(tickets_out=lambda: tickets)
    return SimpleNamespace(pipeline=load_pipeline(pipeline, tables), ledger=ledger)


class HeldChecker:
    def __init__(self):
        self.batches, self.may_go_on = [], threading.Event()

    def warm_up(self):
        pass

    def check(self, drafts):
        assert self.may_go_on.wait(60)
        self.batches.append(texts := [draft.text for draft in drafts])
        if "bad" in texts:
            raise ValueError("bad")
        return [Checked("supported", citations=[{"of": text}]) for text in texts]


def check_together(answers):
    """Returns what became of each, and the checker's batches."""
    fields = {"id": "", "route": "rag_stream", "received": 0, "deadline": 0, "finish_reason": "stop"}
    queue = CheckQueue(checker := HeldChecker(), context())

    async def check(answer):
        request = Request(
            question=Question(text=""), sampling=Sampling(), signs=Signs(), answer=answer, **fields
        )
        await queue.check(request)
        return request.more_details["citations"][0]["of"]

    async def check_all():
        results = asyncio.gather(*map(check, answers), return_exceptions=True)
        asyncio.get_running_loop().call_soon(checker.may_go_on.set)
        return await results

    return asyncio.run(check_all()), checker.batches


def test_a_crowd_is_checked_once_each_and_in_order_in_small_batches():
    results, batches = check_together(answers := [str(n) for n in range(100)])
    assert results == [text for batch in batches for text in batch] == answers
    assert max(map(len, batches)) == 16


def test_an_answer_that_fails_its_check_fails_alone():
    results, _ = check_together(answers := ["a", "b", "bad", *map(str, range(30))])
    assert isinstance(results.pop(2), ValueError)
    assert results == [answer for answer in answers if answer != "bad"]


@pytest.mark.parametrize(
    ("step", "unchecked", "seconds"),
    [
        (context(66, "gpu-vllm"), 1, 0.05),
        (context(2048, "gpu-vllm"), 1, 0.2),
        (context(1, "gpu-vllm"), 1, 0),
        (context(256, "gpu-vllm"), 16, 0),
        (context(256, "gpu-vllm", checks={"gpus": [1]}), 1, 0),
        (context(256, "gpu-vllm", checks={"support": False}), 1, 0),
        (context(256, "cpu"), 1, 0),
    ],
)
def test_answers_gather_only_while_the_checker_would_stall_a_busy_llm(monkeypatch, step, unchecked, seconds):
    monkeypatch.setattr("time.sleep", (slept := []).append)
    wait_for_more(step, unchecked)
    assert sum(slept) == pytest.approx(seconds)

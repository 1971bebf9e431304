"""The answer that starts beside the coverage question, in the step alone over a scripted engine."""

import contextlib
import json
import queue
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.doubles.scripted_engine import script
from tests.harness import scripted_llm, wait_for
from tests.retrieval.corpus import passage
from triton_rag.evaluation.offline import running_engine
from triton_rag.rag.checks.model import Signs
from triton_rag.rag.generation.model import Sampling
from triton_rag.rag.model import Candidate, Question
from triton_rag.rag.pipeline import Rag
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.serving.calls import StepCall, StepContext, stack
from triton_rag.serving.request import Request
from triton_rag.serving.runtime import Runtime
from triton_rag.serving.steps.llm_stream import LlmStream
from triton_rag.settings.llm import LlmSettings
from triton_rag.settings.pipeline import load_pipeline

SECRET = "Kept for 35 days."


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    llm = scripted_llm(tmp_path_factory.mktemp("head-start"), slots=4, options={"judges": True})
    pipeline = load_pipeline("cpu", {"llm": llm, "checks": {"support": False}})
    with running_engine(pipeline.llm) as engine, pytest.MonkeyPatch.context() as patch:
        patch.setattr(LlmSettings, "shares_prefixes_in_flight", True)
        runtime = Runtime(engine.socket.parent)
        context = StepContext(pipeline, runtime, TicketLedger(runtime.ledger_file, pipeline), None)
        with contextlib.closing(LlmStream(context)) as step:
            yield step


def admitted(ledger):
    key = ledger.enter_queue("id", deadline := time.monotonic() + 60)
    ledger.join_line(key, "id", deadline)
    assert ledger.take_tickets(key)
    return key


def stream(step, yes, seconds=0):
    """Returns the text, and what the engine did meanwhile."""
    pipeline, now = step.context.pipeline, time.monotonic()
    (journal := Path(pipeline.llm.options["journal"])).write_text("")
    question = Question(text=script(say=SECRET, seconds=seconds, odds={"Yes": yes, "No": 1 - yes}))
    prompts, sources = Rag(pipeline).prompts(), [Candidate(passage=passage(SECRET), score=1)]
    prompt = prompts.build(question, sources, 32)
    request = Request(
        key=admitted(step.context.ledger),
        id="id",
        route="rag_stream",
        received=now,
        deadline=now + 60,
        question=question,
        sampling=Sampling(),
        signs=Signs(relevance=6),
        coverage_prompt=prompts.build_coverage(question, sources),
    )
    tensors = {"input_ids": prompt.ids, "input_lengths": [prompt.tokens], "request_output_len": [32]}
    call = StepCall(stack([{"request": request} | {name: np.array(each) for name, each in tensors.items()}]))
    sent, text = queue.Queue(), ""
    step.submit(call, SimpleNamespace(send=lambda outputs, final: sent.put(outputs), fail=sent.put))
    while "details" not in (outputs := sent.get(timeout=60)):
        text += outputs["response"].item().decode() if "response" in outputs else ""

    def events():
        return [json.loads(line)["event"] for line in journal.read_text().splitlines()]

    wait_for(lambda: len(events()) % 2 == 0)
    return text, events()


def test_the_early_answer_is_the_only_one(step):
    assert stream(step, 0.99) == (SECRET, ["start", "end"])
    assert step.context.ledger.tickets_out() == 0


def test_an_uncovered_questions_early_answer_is_ended_and_never_shown(step):
    refusal = step.context.pipeline.context.no_answer_text
    assert stream(step, 0.001) == stream(step, 0.001, seconds=3600) == (refusal, ["start", "end"])


def test_a_busy_engine_gets_one_job_for_each_ticket(step):
    other = admitted(step.context.ledger)
    assert stream(step, 0.001)[1] == []
    step.context.ledger.leave(other)

"""The native form in the real Triton, from `build` to an answer, over a stand-in for the backend."""

import json
import os
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.doubles.gpu_machine import DOUBLES, END_IDS, GpuMachine
from tests.doubles.scripted_engine import script
from tests.harness import SAMPLE, Deployment, wait_for
from triton_rag.client.clients import Client
from triton_rag.errors import RagError
from triton_rag.launch import preflight
from triton_rag.launch.repository import read_configs, render
from triton_rag.launch.triton_binary import backend_folder, find_triton
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.settings.pipeline import load_pipeline

SLOTS = 3


def install_triton_with_the_backend(root):
    """The layout of NVIDIA's image, around the real server."""
    real = find_triton()
    (python := root / "backends/python").mkdir(parents=True)
    for file in (backend_folder(real, root / "linked") / "python").iterdir():
        # Triton wants the library itself in this folder, and the stub needs its own neighbours.
        shutil.copy(file, python) if file.suffix == ".so" else (python / file.name).symlink_to(file.resolve())
    (root / "backends/tensorrtllm").mkdir()
    shutil.copy(DOUBLES / "native_backend.py", root / "backends/tensorrtllm/model.py")
    (root / "bin").mkdir()
    (root / "bin/tritonserver").write_text(f'#!/bin/sh\nexec {shlex.quote(str(real.binary))} "$@"\n')
    (root / "bin/tritonserver").chmod(0o755)
    return root / "bin"


@pytest.fixture(scope="module")
def native_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")
    with pytest.MonkeyPatch.context() as patch:
        machine = GpuMachine(folder, patch)
        patch.setenv("PATH", str(install_triton_with_the_backend(folder / "triton")), prepend=os.pathsep)
        patch.setenv("TEST_TOKENIZER", f"{machine.checkpoint()}/tokenizer.json")
        patch.setenv("TEST_JOURNAL", str(folder / "journal.jsonl"))
        llm = {"engine": "trtllm-native", "model": machine.checkpoint(), "gpus": [0], "slots": SLOTS}
        llm["recipe"] = machine.recipe(precision="fp8", kv_cache_precision="fp8")
        deployment = Deployment(
            folder, {"llm": llm, "reranker": {"candidates": 2}, "checks": {"support": True}}
        )
        deployment.environment["PYTHONPATH"] = machine.python_path
    with deployment:
        deployment.run("index", SAMPLE)
        yield deployment.start()


@pytest.fixture
def ledger(native_server):
    file = native_server.runtime_folder() / "ledger.sqlite"
    with closing(TicketLedger(file, load_pipeline(str(native_server.pipeline)))) as opened:
        yield opened


@pytest.fixture
def server(native_server, ledger):
    yield native_server
    # Far inside the deadline and `claim_seconds`, so a ticket that merely expires is a leak.
    wait_for(lambda: ledger.in_progress() == 0, seconds=15)


def test_the_same_ensemble_answers_with_sources(server):
    config = read_configs(server.runtime_folder() / "models")["llm"]
    assert (config.backend, server.healthy()) == ("tensorrtllm", True)
    result = server.ask(script(say="For 35 days [1]."))
    assert (result["response"], result["sources"][0]["doc_id"]) == ("For 35 days [1].", "backups.md")
    details, sent = result["details"], server.journal()[-1]
    assert (details["finish_reason"], len(details["citations"])) == ("stop", 1)
    assert details["prompt_tokens"] == sent["input_lengths"] == len(sent["input_ids"])
    assert 0 < details["timings_ms"]["llm"] < details["timings_ms"]["total"]


@pytest.mark.parametrize("end_token", END_IDS)
@pytest.mark.parametrize("say", ["Yes.", ""])
def test_it_stops_on_each_end_token(server, end_token, say):
    result = server.infer("llm_text", text_input=script(say=say, end_token=end_token))
    details = result["details"]
    assert (result["text_output"], details["finish_reason"]) == (say, "stop")
    assert details["completion_tokens"] == (2 if say else 0)


def test_length_and_stop_words(server):
    question = script(say="one two three four")
    cut = server.infer("llm_text", text_input=question, max_tokens=2)
    assert (cut["text_output"], cut["details"]["finish_reason"]) == ("one two", "length")
    assert server.infer("llm_text", text_input=question, stop_words=["o thr"])["text_output"] == "one tw"


def test_greedy_and_sampled_requests_use_the_backends_terms(server):
    server.infer("llm_text", text_input="Hello")
    server.infer("llm_text", text_input="Hello", temperature=0.5, top_p=0.25, seed=2**63)
    names = ("runtime_top_k", "temperature", "runtime_top_p")
    greedy, sampled = server.journal()[-2:]
    assert [greedy[name] for name in names] == [1, 1, 1]
    assert [sampled[name] for name in (*names, "seed")] == [0, 0.5, 0.25, 2**63]


def test_penalties_and_top_k_are_passed_on_and_a_schema_is_refused(server):
    penalties = {"frequency_penalty": 0.5, "presence_penalty": -1.0, "repetition_penalty": 1.25}
    server.infer("llm_text", text_input="Hello", temperature=0.5, top_k=7, **penalties)
    assert server.journal()[-1].items() >= (penalties | {"runtime_top_k": 7}).items()
    assert "cannot follow json_schema" in server.infer("llm_text", text_input="Hello", json_schema="{}").error


def test_a_question_with_no_answer_costs_one_token(server):
    result = server.ask("Which composer wrote the opera Tosca?")
    assert (result["details"]["finish_reason"], result["details"]["completion_tokens"]) == ("no_answer", 0)
    assert server.journal()[-1]["request_output_len"] == 1


def test_support_is_checked_without_the_odds(server):
    details = server.ask(script(say="Nightly backups are kept for 35 days. They are not kept."))["details"]
    assert (details["checks"]["verdict"], details["checks"]["coverage"]) == ("partly_unsupported", None)


def test_a_stream_is_one_message(server):
    (message,) = server.stream(script(say="For 35 days."))
    assert (message["response"], message["details"]["finish_reason"]) == ("For 35 days.", "stop")
    assert message["sources"]


@pytest.mark.parametrize(("scheme", "port"), [("grpc", "grpc_port"), ("http", "gateway_port")])
def test_our_client_and_the_gateway_take_that_stream(server, scheme, port):
    with Client(f"{scheme}://127.0.0.1:{getattr(server, port)}") as client:
        chunks = list(client.stream(script(say="For 35 days.")))
    assert "".join(chunk.response for chunk in chunks) == "For 35 days."
    assert any(chunk.sources for chunk in chunks)


def test_several_rows_are_refused_at_the_door(server):
    result = server.ask(["One?", "Two?"])
    assert (result.status, "batch-size must be <= 1" in result.error) == (400, True)


def test_requests_overlap_up_to_the_slots(server, ledger):
    seen = set()
    with ThreadPoolExecutor(2 * SLOTS) as pool:
        texts = [script(say=f"n{n}", seconds=1) for n in range(2 * SLOTS)]
        futures = [pool.submit(server.infer, "llm_text", text_input=text) for text in texts]
        wait_for(lambda: seen.add(ledger.tickets_out()) or all(future.done() for future in futures))
    assert [future.result()["text_output"] for future in futures] == [f"n{n}" for n in range(2 * SLOTS)]
    assert max(seen) == SLOTS


def test_tickets_come_back_when_the_backend_fails(server):
    for _ in range(SLOTS + 2):
        failed = server.infer("llm_text", text_input=script(fault="raise"), timeout_ms=60_000)
        assert "Executor failed" in failed.error
    assert server.infer("llm_text", text_input=script(say="Fine."))["text_output"] == "Fine."


def test_the_bundled_pipeline_renders_with_no_gpu_and_stays_linear(tmp_path):
    render(load_pipeline("cpu"), tmp_path)
    render(load_pipeline("gpu-trtllm-native"), tmp_path)
    configs = read_configs(tmp_path)
    assert "llm_stream" not in configs
    assert "Llama-3.1-8B-Instruct-fp8" in configs["llm"].parameters["gpt_model_path"].string_value
    assert json.loads((tmp_path / "pipeline.json").read_text())["llm"]["precision"] == "fp8"
    for config in configs.values():
        steps = list(config.ensemble_scheduling.step)
        for before, after in zip(steps, steps[1:], strict=False):  # noqa: RUF007
            assert set(before.output_map.values()) & set(after.input_map.values())


def test_a_triton_without_the_backend_is_refused():
    if "tensorrtllm" in (triton := find_triton()).backend_names:
        pytest.skip("this Triton has it")
    with pytest.raises(RagError, match="no tensorrtllm backend"):
        preflight.check_backends(load_pipeline("gpu-trtllm-native"), triton)

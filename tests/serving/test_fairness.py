"""A low priority, a wide request or a caller who has left cannot shut out the others."""

import contextlib
import http.client
import json
from concurrent.futures import as_completed
from unittest import mock

import numpy as np
import tritonclient.grpc

from tests.doubles.scripted_engine import script
from tests.harness import wait_for
from tests.serving.conftest import QUEUE_SIZE, SEARCH_SIZE, SLOTS
from tests.serving.test_admission import cancel, fill_slots, free_slots, pending_at_admit, questions_started
from tests.serving.test_routes import BACKUPS, text_input
from triton_rag.errors import UnknownCollection
from triton_rag.serving.calls import StepCall, StepContext
from triton_rag.serving.runtime import Runtime
from triton_rag.serving.steps.retriever import RetrieverStep
from triton_rag.settings.pipeline import load_pipeline


def test_priority_1_goes_between_the_rows_of_a_wide_request(server, pool):
    rows = [script(say="one two three", seconds=2)] * 32
    wide = pool.submit(server.infer, "llm_text", id="wide", text_input=rows, parameters={"priority": 3})
    wait_for(lambda: len(server.journal("start")) >= SLOTS)

    assert server.infer("llm_text", text_input="urgent", parameters={"priority": 1}).status == 200
    assert questions_started(server).index("urgent") < 16
    assert cancel(server, "wide")
    endings = [details["finish_reason"] for details in wide.result().rows["details"]]
    assert (len(endings), endings[0], endings[-1]) == (32, "stop", "cancelled")


def test_priority_1_is_neither_refused_nor_kept_behind_a_flood_of_searches(server, pool):
    def send(model, priority):
        parameters = {"priority": priority, "rag_priority": priority}
        return pool.submit(server.infer, model, query=BACKUPS, parameters=parameters)

    # This takes the one search slot, and never finishes.
    request = server.infer("intake", id="stuck", search_query=BACKUPS)["request"]
    assert server.infer("admit_search", request=request).status == 200
    pending = 'nv_inference_pending_request_count{model="admit_search"'
    flood = [send(model, 3) for model in ("rag_search", "rag_embed") * (SEARCH_SIZE // 2)]
    wait_for(lambda: server.metric(pending) == SEARCH_SIZE - 1)
    assert "search_size" in send("rag_search", 3).result().error
    urgent = send("rag_search", 1)
    wait_for(lambda: server.metric(pending) == SEARCH_SIZE)

    assert cancel(server, "stuck")
    finished = list(as_completed([urgent, *flood]))
    assert {future.result().status for future in finished} == {200}
    assert finished.index(urgent) < SEARCH_SIZE // 2


def test_callers_who_hung_up_give_their_places_to_the_next(server, pool, ledger):
    def chat(question):
        connection = http.client.HTTPConnection("127.0.0.1", server.gateway_port, timeout=120)
        body = {"model": "default", "messages": [{"role": "user", "content": question}]}
        connection.request("POST", "/v1/chat/completions", json.dumps(body))
        return connection

    fill_slots(server, pool)
    # Triton drops nothing that is behind a request that still waits.
    patient = pool.submit(server.ask, "patient")
    wait_for(ledger.waiting)
    leavers = [chat("gone") for _ in range(QUEUE_SIZE)]
    wait_for(lambda: pending_at_admit(server) == QUEUE_SIZE)
    with contextlib.closing(chat("one too many")) as refused:
        assert refused.getresponse().status == 429
    for leaver in leavers:
        leaver.close()
    last = ledger.last_key()
    wait_for(lambda: len(ledger.cancelled(range(last + 1))) >= QUEUE_SIZE)

    with contextlib.closing(chat("next")) as following:
        wait_for(lambda: ledger.last_key() > last)
        free_slots(server)
        assert following.getresponse().status == patient.result().status == 200
    assert sorted(questions_started(server)) == ["next", "patient"]


def test_grpc_callers_who_hung_up_keep_no_ticket(server, pool):
    fill_slots(server, pool)
    with tritonclient.grpc.InferenceServerClient(f"127.0.0.1:{server.grpc_port}") as client:
        question = [text_input(tritonclient.grpc, "query", "gone")]
        calls = [client.async_infer("rag_pipeline", question, lambda result, error: None) for _ in range(8)]
        wait_for(lambda: pending_at_admit(server) == 7)
        for call in calls:
            call.cancel()
    free_slots(server)

    # Their tickets would otherwise last for `claim_seconds`, four times over.
    assert server.ask("next", timeout_ms=25_000)["response"] == "next"


def test_a_mistyped_collection_does_not_make_its_batch_search_again(server, ledger, encoder, monkeypatch):
    def call(collection):
        request = server.infer("intake", id="by hand", search_query=BACKUPS, collection=collection)["request"]
        vector = encoder.encode_queries([BACKUPS])[None]
        return StepCall({"request": np.array([[request.encode()]], object), "embedding": vector})

    monkeypatch.setenv("TRITON_RAG_HOME", server.environment["TRITON_RAG_HOME"])
    pipeline, runtime = load_pipeline(str(server.pipeline)), Runtime(server.runtime_folder())
    with contextlib.closing(RetrieverStep(StepContext(pipeline, runtime, ledger, mock.Mock()))) as step:
        step.process = mock.Mock(wraps=step.process)
        results = step.run([call("default"), call("defualt"), call("default")])
    cancel(server, "by hand")

    assert [type(result) for result in results] == [dict, UnknownCollection, dict]
    assert [len(batch.args[0]) for batch in step.process.call_args_list] == [2]

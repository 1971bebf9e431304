"""Priority, overload, deadlines and cancellation. These check order and outcome, never times."""

import http.client
import json
from concurrent.futures import as_completed

import pytest
import tritonclient.grpc

from tests.doubles.scripted_engine import script
from tests.harness import infer_body, wait_for
from tests.serving.conftest import QUEUE_SIZE, SEARCH_SIZE, SLOTS
from tests.serving.test_routes import BACKUPS, text_input

ENDLESS = script(say="word " * 200, seconds=60)
ADMIT_INSTANCES = 1


def cancel(server, request_id):
    return server.infer("rag_cancel", request_id=request_id)["cancelled"]


def fill_slots(server, pool, count=SLOTS):
    holders = [pool.submit(server.ask, ENDLESS, id=f"holder-{n}") for n in range(count)]
    wait_for(lambda: len(server.journal("start")) == count)
    return holders


def free_slots(server):
    for n in range(SLOTS):
        cancel(server, f"holder-{n}")


def pending_at_admit(server):
    """From Triton's own metrics."""
    return server.metric('nv_inference_pending_request_count{model="admit",version="1"}')


def questions_started(server):
    return [entry["question"] for entry in server.journal("start") if entry["question"] != ENDLESS]


def test_a_late_request_joins_one_in_flight(server, pool):
    (first,) = fill_slots(server, pool, 1)

    assert server.ask("Late")["response"] == "Late"
    assert not first.done()
    free_slots(server)


def test_priority_holds_across_routes(server, pool):
    fill_slots(server, pool)
    background = [pool.submit(server.ask, f"low {n}", parameters={"priority": 3}) for n in range(8)]
    wait_for(lambda: pending_at_admit(server) == 8 - ADMIT_INSTANCES)
    normal = pool.submit(lambda: list(server.stream("normal")))
    urgent = pool.submit(server.infer, "llm_text", text_input="urgent", parameters={"priority": 1})
    wait_for(lambda: pending_at_admit(server) == 10 - ADMIT_INSTANCES)

    # One slot, so that the engine sees the order of admission.
    cancel(server, "holder-0")
    assert [future.result().status for future in [urgent, *background]] == [200] * 9
    assert "details" in normal.result()[-1]
    assert questions_started(server)[ADMIT_INSTANCES:][:2] == ["urgent", "normal"]
    free_slots(server)


def test_a_full_level_refuses_alone_and_the_backlog_drains(server, pool, ledger):
    fill_slots(server, pool)
    room, excess = QUEUE_SIZE + ADMIT_INSTANCES, 6
    flood = [pool.submit(server.ask, f"low {n}", parameters={"priority": 3}) for n in range(ADMIT_INSTANCES)]
    wait_for(lambda: ledger.in_progress() == SLOTS + ADMIT_INSTANCES)
    flood += [
        pool.submit(server.ask, f"low {n}", parameters={"priority": 3})
        for n in range(len(flood), room + excess)
    ]
    finishing = as_completed(flood)
    refused = [next(finishing).result() for _ in range(excess)]

    assert {result.status for result in refused} == {503}
    normal = pool.submit(server.ask, "normal")
    assert server.search(BACKUPS).status == 200
    free_slots(server)
    assert normal.result()["response"] == "normal"
    answered = [
        (n, future.result()["response"]) for n, future in enumerate(flood) if future.result().status == 200
    ]
    assert len(answered) == room
    assert all(response == f"low {n}" for n, response in answered)


def test_search_has_a_bound_of_its_own(server):
    # `intake` alone starts a search that never finishes.
    for _ in range(SEARCH_SIZE):
        assert server.infer("intake", id="stuck", search_query=BACKUPS).status == 200

    refused = server.search(BACKUPS)
    assert (refused.status, "admission.search_size" in refused.error) == (503, True)
    assert server.ask("unaffected").status == 200
    assert cancel(server, "stuck")
    assert server.search(BACKUPS).status == 200


def test_tritons_timeout_rejects_a_queued_request(server, pool, ledger):
    fill_slots(server, pool)
    held = [pool.submit(server.ask, "held") for _ in range(ADMIT_INSTANCES)]
    wait_for(lambda: ledger.in_progress() == SLOTS + ADMIT_INSTANCES)

    result = server.ask("impatient", parameters={"timeout": 100_000})
    assert (result.status, "timeout" in result.error) == (503, True)
    free_slots(server)
    assert [future.result()["response"] for future in held] == questions_started(server)


def test_an_expired_request_never_reaches_the_engine(server, pool):
    fill_slots(server, pool)
    result = server.ask("too late", timeout_ms=200)
    free_slots(server)

    assert (result.status, "timeout_ms expired" in result.error) == (503, True)
    assert questions_started(server) == []


@pytest.mark.parametrize("step", ["query_encoder", "reranker", "prompt_builder"])
def test_work_is_dropped_when_it_leaves_a_later_queue(server, ledger, step):
    expired = server.infer("intake", query=BACKUPS, timeout_ms=1)["request"]
    admitted = server.infer("admit", request=server.infer("intake", id="doomed", query=BACKUPS)["request"])[
        "request"
    ]
    assert ledger.tickets_out() == 1
    assert cancel(server, "doomed")

    assert ledger.tickets_out() == 0
    assert f"timeout_ms expired before {step}" in server.infer(step, request=expired).error
    assert f"cancelled before {step}" in server.infer(step, request=admitted).error


def test_generation_out_of_time_returns_its_text(server, pool):
    whole = pool.submit(server.ask, ENDLESS, timeout_ms=4000)
    *pieces, last = server.stream(ENDLESS, timeout_ms=4000)

    assert whole.result()["details"]["finish_reason"] == last["details"]["finish_reason"] == "timeout"
    assert whole.result()["response"].startswith("word")
    assert pieces[1]["response"].startswith("word")
    wait_for(lambda: len(server.journal("end")) == 2, seconds=20)


def test_cancel_frees_the_slot_on_both_routes(server, pool):
    (whole,) = fill_slots(server, pool, 1)
    stream = server.stream(ENDLESS, id="streamed")
    assert "sources" in next(stream)

    assert (cancel(server, "holder-0"), cancel(server, "streamed"), cancel(server, "stranger")) == (
        True,
        True,
        False,
    )
    assert (
        whole.result()["details"]["finish_reason"]
        == list(stream)[-1]["details"]["finish_reason"]
        == "cancelled"
    )
    wait_for(lambda: len(server.journal("end")) == len(server.journal("start")), seconds=20)
    assert cancel(server, "holder-0") is False


def test_a_request_cancelled_in_the_queue_never_reaches_the_engine(server, pool):
    fill_slots(server, pool)
    queued = [pool.submit(server.ask, "unwanted", id="queued") for _ in range(4)]
    wait_for(lambda: pending_at_admit(server) == 4 - ADMIT_INSTANCES)

    assert cancel(server, "queued")
    assert all("was cancelled" in future.result().error for future in queued)
    free_slots(server)
    assert questions_started(server) == []


@pytest.mark.parametrize(
    "route", ["rag_pipeline/infer", "rag_pipeline/generate", "rag_stream/generate_stream", "grpc"]
)
def test_a_client_that_disconnects_leaves_the_server_whole(server, route):
    query = script(say="one two three four", seconds=0.5)
    if route == "grpc":
        client = tritonclient.grpc.InferenceServerClient(f"127.0.0.1:{server.grpc_port}")
        client.start_stream(lambda result, error: None)
        client.async_stream_infer("rag_stream", [text_input(tritonclient.grpc, "query", query)])
    else:
        client = http.client.HTTPConnection("127.0.0.1", server.http_port)
        body = infer_body(query=query) if route.endswith("infer") else {"query": query}
        client.request("POST", f"/v2/models/{route}", json.dumps(body))
    wait_for(lambda: server.journal("start"))
    if route == "grpc":
        client.stop_stream(cancel_requests=True)
    client.close()

    wait_for(lambda: server.journal("end"))
    assert server.ask("Still there?")["response"] == "Still there?"


def test_more_rows_than_slots_are_answered_within_the_slots(server):
    questions = [script(say=f"Answer {n}", seconds=0.1) for n in range(SLOTS + 3)]

    assert server.ask(questions).rows["response"] == [f"Answer {n}" for n in range(SLOTS + 3)]
    running = 0
    for entry in server.journal():
        running += 1 if entry["event"] == "start" else -1
        assert running <= SLOTS

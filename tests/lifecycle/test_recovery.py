"""After each fault, health fails while requests cannot be served, and service comes back unaided."""

import contextlib
import http.client
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import faults
from tests.doubles.scripted_engine import script
from tests.harness import SAMPLE, Deployment, scripted_llm, wait_for

SLOTS = 4


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recovering")
    settings = {
        "llm": scripted_llm(folder, slots=SLOTS),
        "reranker": {"enabled": False},
        "context": {"refuse": False},
        "server": {"stable_seconds": 0},
    }
    with Deployment(folder, settings) as deployment:
        deployment.run("index", SAMPLE)
        with faults.own_tmpdir(deployment):
            yield deployment.start(through_pipe=True)


@pytest.fixture
def server(deployment):
    (deployment.folder / "journal.jsonl").unlink(missing_ok=True)
    yield deployment
    wait_for(lambda: gateway(deployment, "/health")[0] == 200, 300)
    assert chat(deployment, "Back")[1]["choices"][0]["message"]["content"] == "Back"


def gateway(server, path, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", server.gateway_port, timeout=120)
    with contextlib.closing(connection):
        connection.request("POST" if body else "GET", path, body and json.dumps(body))
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def chat(server, question, **fields):
    body = {"model": "default", "messages": [{"role": "user", "content": question}], **fields}
    return gateway(server, "/v1/chat/completions", body)


@contextlib.contextmanager
def restarted(server, because, keeps_engine=True):
    before, engines = len(server.restarts()), server.processes("engines.host")
    yield
    wait_for(lambda: len(server.restarts()) > before)
    assert gateway(server, "/health")[0] == chat(server, "Meanwhile")[0] == 503
    wait_for(lambda: server.log.read_text().count("Serving again") > before, 300)
    assert [because in cause for cause in server.restarts()[before:]] == [True]
    assert (server.processes("engines.host") == engines) == keeps_engine
    wait_for(lambda: server.metric("rag_triton_restarts_total") == before + 1)


def test_a_killed_step_lets_running_answers_finish_and_is_replaced(server):
    with restarted(server, "these steps died: retriever"), ThreadPoolExecutor() as pool:
        running = pool.submit(server.ask, script(say="Done", seconds=2))
        wait_for(lambda: server.journal("start"))
        server.processes("/retriever/")[0].kill()
        assert "retriever" in wait_for(lambda: server.infer("health", probe="").error)
    assert running.result()["response"] == "Done"


def test_a_stopped_step_fails_the_probe_and_its_requests_are_worth_a_retry(server):
    with restarted(server, "retriever"):
        server.processes("/retriever/")[0].suspend()
        assert "retriever" in wait_for(lambda: server.infer("health", probe="").error)
        assert chat(server, "Lost")[0] == 503


def test_a_call_keeps_its_timeout_while_triton_is_stopped(server):
    with restarted(server, "Triton does not answer"):
        before = server.restarts()
        server.processes("bin/tritonserver")[0].suspend()
        status, reply = chat(server, "Hurry", timeout_ms=1000)

        assert (status, "timeout_ms" in reply["error"]["message"]) == (503, True)
        assert server.restarts() == before


def test_json_that_crashes_triton(server):
    with restarted(server, "Triton stopped with exit status 139"):
        if faults.send_deep_json(server):
            pytest.skip("this Triton survives it")


def test_a_pause_of_an_idle_server_costs_no_restart(server):
    before = server.restarts()
    wait_for(lambda: server.metric("rag_tickets_used") == 0)
    faults.pause(server, 3)

    assert [server.ask(f"Answer {n}")["response"] for n in range(20)] == [f"Answer {n}" for n in range(20)]
    assert server.restarts() == before


def test_a_pause_under_load_gives_nobody_anothers_answer_and_keeps_the_engine(server):
    engines, endings, done = server.processes("engines.host"), [], []

    def keep_asking(client):
        while not done:
            status, reply = chat(server, script(say=f"Answer {client}", seconds=0.05))
            right = status != 200 or reply["choices"][0]["message"]["content"] == f"Answer {client}"
            endings.append(status if right and status in (200, 503) else f"{status} {reply}")
            if status != 200:
                wait_for(lambda: done or gateway(server, "/health")[0] == 200, 300)

    with ThreadPoolExecutor(12) as pool:
        clients = [pool.submit(keep_asking, client) for client in range(12)]
        try:
            wait_for(lambda: len(endings) > 24)
            faults.pause(server, 3)
            seen = len(endings)
            wait_for(lambda: len(endings) > seen + 48 and set(endings[-24:]) == {200}, 300)
        finally:
            done.append(True)

    assert [client.result() for client in clients] and set(endings) <= {200, 503}
    assert server.processes("engines.host") == engines


@pytest.mark.skipif(not faults.CAN_MOUNT, reason="this machine allows no mount namespace")
def test_a_full_tmpdir_costs_no_ticket(server):
    before = server.restarts()
    with ThreadPoolExecutor(SLOTS) as pool:
        running = [pool.submit(server.ask, script(say="Done", seconds=2)) for _ in range(SLOTS)]
        wait_for(lambda: len(server.journal("start")) == SLOTS)
        with faults.full_tmpdir(server):
            assert [future.result()["response"] for future in running] == ["Done"] * SLOTS
            # These write the ledger's log several times over.
            answers = pool.map(lambda _: server.infer("llm_text", text_input="Hi").status, range(200))
            assert set(answers) == {200}

    wait_for(lambda: server.metric("rag_tickets_used") == 0)
    assert server.restarts() == before


def test_a_deleted_runtime_folder_is_replaced_after_a_drain(server):
    with restarted(server, "was deleted", keeps_engine=False), ThreadPoolExecutor() as pool:
        running = pool.submit(server.ask, script(say="Done", seconds=2))
        wait_for(lambda: server.journal("start"))
        faults.RESTARTING["deleted folder"](server)
        assert not server.healthy()
    assert running.result()["response"] == "Done"


def test_a_log_that_nobody_reads_stops_nothing(server):
    with faults.unread_log(server):
        # The gateway and `intake` each log more than a pipe holds.
        for _ in range(1000):
            assert gateway(server, "/v1/search", {"query": 0})[0] == 400
        for _ in range(500):
            assert server.ask("", id=os.urandom(128).hex()).status == 400
        assert gateway(server, "/health")[0] == chat(server, "Unread")[0] == 200
    wait_for(lambda: server.log.read_text().count("failed: invalid_request") >= 500)


def test_an_engine_that_cannot_start_again_ends_the_server(tmp_path):
    settings = {
        "llm": scripted_llm(tmp_path, options={"fail_while_exists": str(broken := tmp_path / "broken")}),
        "reranker": {"enabled": False},
        "server": {"restart_limit": 1},
    }
    with Deployment(tmp_path, settings) as server:
        server.start()
        broken.touch()
        server.processes("engines.host")[0].kill()

        assert server.process.wait(300) == 1
    assert "told not to start" in server.log.read_text().splitlines()[-1]


def test_restarts_after_pauses_do_not_count_towards_the_limit(tmp_path):
    settings = {"llm": scripted_llm(tmp_path), "reranker": {"enabled": False}, "server": {"restart_limit": 1}}
    done = []

    def keep_asking(client):
        while not done:
            with contextlib.suppress(OSError, http.client.HTTPException):
                reply = server.infer("llm_text", text_input=f"Answer {client}")
                assert reply.status != 200 or reply["text_output"] == f"Answer {client}"
            time.sleep(0.05)

    def pause_brings_restart(count):
        """A step that wakes before Triton does is not given up, so a pause may need no restart."""
        # The step stops first, so that Triton is waiting for it.
        server.processes("/intake/")[0].suspend()
        time.sleep(0.3)
        faults.pause(server, 2)
        with contextlib.suppress(AssertionError):
            return wait_for(lambda: len(server.restarts()) >= count or server.process.poll())

    with Deployment(tmp_path, settings) as server, ThreadPoolExecutor(4) as pool:
        server.start()
        clients = [pool.submit(keep_asking, client) for client in range(4)]
        try:
            for count in (1, 2):
                assert any(pause_brings_restart(count) for _ in range(5))
                wait_for(
                    lambda count=count: (
                        server.log.read_text().count("Serving again") == count or server.process.poll()
                    ),
                    300,
                )
                assert server.process.poll() is None, server.log.read_text()
        finally:
            done.append(True)
        assert [client.result() for client in clients] == [None] * 4
        assert all("pause" in cause for cause in server.restarts())

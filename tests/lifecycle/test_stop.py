"""However the server ends, nothing of it is left."""

import contextlib
import http.client
import signal
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from tests.doubles.scripted_engine import script
from tests.harness import SAMPLE, Deployment, scripted_llm, wait_for
from tests.lifecycle.remains import Remains


@pytest.fixture
def server(tmp_path):
    settings = {
        "llm": scripted_llm(tmp_path, slots=2),
        "reranker": {"enabled": False},
        "server": {"drain_seconds": 5, "restart_limit": 1},
    }
    with Deployment(tmp_path, settings) as deployment:
        deployment.run("index", SAMPLE)
        yield deployment.start()


def test_sigterm_finishes_what_it_can_then_ends_the_rest(server):
    remains = Remains(server)
    with ThreadPoolExecutor(8) as pool:
        endless = pool.submit(server.ask, script(fault="stall"))
        wait_for(lambda: server.journal("start"))
        brief = [pool.submit(server.ask, script(say="Done", seconds=0.5)) for _ in range(4)]
        wait_for(lambda: server.metric('nv_inference_request_success{model="intake"') == 5)
        server.process.send_signal(signal.SIGTERM)
        wait_for(lambda: not server.healthy())
        late = server.ask("Too late")

    assert (late.status, "shutting down" in late.error) == (503, True)
    assert [future.result()["response"] for future in brief] == ["Done"] * 4
    assert endless.result()["details"]["finish_reason"] == "cancelled"
    assert server.process.wait(60) == 0
    assert "failed to stop server" not in server.log.read_text()
    assert remains.left() == []


def test_ctrl_c_with_a_full_queue_ends_cleanly(server):
    with ThreadPoolExecutor(66) as pool:
        asked = [pool.submit(server.infer, "llm_text", text_input=script(seconds=60)) for _ in range(66)]
        wait_for(lambda: server.metric('nv_inference_request_success{model="intake"') == 66)
        server.process.send_signal(signal.SIGINT)

        assert server.process.wait(90) == 0
    assert all("cancelled" in (r.error or r["details"]["finish_reason"]) for r in map(Future.result, asked))
    assert "failed to stop server" not in server.log.read_text()


def test_ctrl_c_with_a_backlog_of_searches_ends_cleanly(server):
    def search(priority):
        return server.search("Backups?", parameters={"priority": priority, "rag_priority": priority})

    # These take the four search slots, and never finish.
    stuck = server.infer("intake", search_query=["Backups?"] * 4).rows["request"]
    assert server.infer("admit_search", request=stuck).status == 200
    with ThreadPoolExecutor(150) as pool:
        asked = [pool.submit(search, priority) for priority in (1, 2, 3) * 50]
        wait_for(lambda: server.metric('nv_inference_request_success{model="intake"') == 151)
        server.process.send_signal(signal.SIGINT)

        assert server.process.wait(90) == 0
    assert all(result.status == 200 or "cancelled" in result.error for result in map(Future.result, asked))
    assert "failed to stop server" not in server.log.read_text()


def test_ctrl_c_ends_cleanly_though_a_caller_keeps_its_connection(server):
    remains = Remains(server)
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.http_port)) as connection:
        connection.request("GET", "/v2/health/ready")
        connection.getresponse().read()
        server.process.send_signal(signal.SIGINT)

        assert server.process.wait(90) == 0
    assert "failed to stop server" not in server.log.read_text()
    assert remains.left() == []


def test_a_kill_leaves_no_orphan_even_with_a_frozen_engine(server):
    remains = Remains(server)
    with ThreadPoolExecutor() as pool:
        pool.submit(server.ask, script(fault="freeze"))
        wait_for(lambda: server.journal("start"))
        server.process.kill()

    wait_for(lambda: remains.left() == [])


def test_a_crash_loop_ends_the_server(server):
    remains = Remains(server)
    server.processes("bin/tritonserver")[0].kill()
    wait_for(lambda: "Serving again" in server.log.read_text(), 300)
    server.processes("/retriever/")[0].kill()

    assert server.process.wait(60) == 1
    assert (
        "gave up after 1 restarts (server.restart_limit): these steps died: retriever"
        in server.log.read_text()
    )
    assert remains.left() == []

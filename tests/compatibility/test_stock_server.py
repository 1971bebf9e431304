"""A rendered repository runs on a stock tritonserver, and follows a shared store of version 1."""

import contextlib
import subprocess

import pytest

from tests.compatibility import release
from tests.compatibility.own_adapter import ANSWER
from tests.compatibility.release import BACKUPS, recorded, run_json
from tests.compatibility.test_old_data import ALWAYS_OPEN, OPEN_NOW, texts_seen
from tests.harness import wait_for
from triton_rag.launch.triton_binary import backend_folder, find_triton, stub_environment


@pytest.fixture(scope="module")
def replica(tmp_path_factory):
    """Its home starts empty. Its commands run in the home from which the release filled the store."""
    folder = release.unpack(tmp_path_factory.mktemp("replica"))
    server, triton = release.deployment(folder, release.SHARED_STORE), find_triton()
    server.environment["TRITON_RAG_HOME"] = str(folder / "writer-home")
    ports = {name: getattr(server, f"{name}_port") for name in ("http", "grpc", "metrics")}
    server.run("render", folder / "repository")
    command = [
        triton.binary,
        f"--model-repository={folder / 'repository'}",
        f"--backend-directory={backend_folder(triton, folder)}",
        "--disable-auto-complete-config",
        "--model-load-thread-count=16",
        "--exit-timeout-secs=5",
        *(f"--{name}-port={port}" for name, port in ports.items()),
        *(f"--{name}-address=127.0.0.1" for name in ports),
    ]
    ours = {"TRITON_RAG_HOME": str(folder / "empty-home"), "PYTHONPATH": server.environment["PYTHONPATH"]}
    with server, server.log.open("w") as log:
        server.process = subprocess.Popen(
            command, env=stub_environment() | ours, cwd=folder, stdout=log, stderr=log
        )
        wait_for(lambda: server.process.poll() is not None or is_serving(server), 600)
        assert server.process.poll() is None, server.log.read_text()
        wait_for(lambda: server.search(BACKUPS).status == 200)
        yield server


def is_serving(server):
    with contextlib.suppress(ConnectionError):
        return server.healthy()


def follow(replica, *command):
    live = run_json(replica, *command)["release"]
    wait_for(lambda: replica.search(BACKUPS)["details"]["release"] == live)


def test_every_route_answers(replica):
    answer, stream = replica.ask(BACKUPS), list(replica.stream(BACKUPS))

    assert answer["response"] == "".join(message.get("response", "") for message in stream) == ANSWER
    assert answer["sources"][0]["doc_id"] == stream[0]["sources"][0]["doc_id"] == "backups.md"
    assert answer["details"]["finish_reason"] == stream[-1]["details"]["finish_reason"] == "stop"
    assert replica.infer("llm_text", text_input="Hello")["text_output"] == ANSWER
    assert len(replica.infer("rag_embed", query=BACKUPS).rows["embedding"]) == 384
    assert replica.infer("rag_cancel", request_id="nobody")["cancelled"] is False


def test_the_shared_store_is_followed_through_a_rebuild_and_rollbacks(replica):
    listed = [(row["id"], row["live"]) for row in run_json(replica, "releases")]
    assert listed == [(row["id"], row["live"]) for row in recorded(replica.folder, "shared_releases")]
    assert texts_seen(replica, "staff", "hr").keys() == OPEN_NOW | {"hr/pay.txt"}

    # Back to the first release, which only the store's record of permissions keeps closed.
    follow(replica, "rollback")
    follow(replica, "rollback")
    assert texts_seen(replica, "staff").keys() == ALWAYS_OPEN
    assert texts_seen(replica, "staff", "board").keys() == ALWAYS_OPEN | {"merger.txt", "bonus.txt"}

    follow(replica, "index")
    assert texts_seen(replica, "staff").keys() == OPEN_NOW

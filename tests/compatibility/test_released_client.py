"""A program written for the release, with the released client and with today's, against today's server.

The released client tells some errors apart by their words, so rewording a message can fail a test here.
"""

import asyncio
import contextlib
import importlib
import io
import shutil
import signal
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import triton_rag
from tests.compatibility.own_adapter import ANSWER, FAIL_JOB, HOLD_SLOT, KILL_ENGINE
from tests.compatibility.release import BACKUPS, COMMIT, recorded
from tests.harness import ROOT, wait_for

PORTS = ("grpc", "http", "gateway")
EVERY_OPTION = {
    "collection": "staff",
    "filter": {"team": "storage"},
    "max_passages": 2,
    "timeout_ms": 200_000,
    "history": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello"}],
    "max_tokens": 40,
    "temperature": 0.5,
    "top_p": 0.9,
    "seed": 7,
    "stop_words": [" for 35"],
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The released package from git's history, renamed so that it can be imported beside today's."""
    command = ["git", "-C", ROOT, "archive", f"{COMMIT}:src/triton_rag"]
    if not shutil.which("git") or (done := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip(f"this checkout's history lacks the release, {COMMIT}")
    package = tmp_path_factory.mktemp("released") / "released_rag"
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(package, filter="data")
    for file in package.rglob("*.py"):
        file.write_bytes(file.read_bytes().replace(b"triton_rag", b"released_rag"))
    sys.path.append(str(package.parent))
    yield importlib.import_module("released_rag")
    sys.path.remove(str(package.parent))


def address(server, port, key="everyone"):
    url = f"127.0.0.1:{getattr(server, f'{port}_port')}"
    return url, recorded(server.folder, "secrets")[key] if port == "gateway" else None


def outcome(package, where, method, query=BACKUPS, **options):
    """The name of the class that the call raises, or None."""
    with package.Client(*where) as client:
        try:
            list(getattr(client, method)(query, **{"collection": "staff", **options}))
        except package.RagError as error:
            return type(error).__name__


def assert_raised(name, package, server, *query, methods=("ask", "stream"), ports=PORTS, **options):
    calls = [(port, method) for port in ports for method in methods]
    raised = {
        (port, method): outcome(package, address(server, port), method, *query, **options)
        for port, method in calls
    }
    expected = dict.fromkeys(calls, name)
    # Triton's HTTP port gives status 400 to any error that comes before a stream's first message, and
    # the released client believes it. It did so with the released server too.
    if raised.get(("http", "stream")) == "InvalidRequest":
        expected["http", "stream"] = "InvalidRequest"
    assert raised == expected


@contextlib.contextmanager
def holding_the_only_slot(package, server):
    with package.Client(*address(server, "grpc")) as client:
        stream = client.stream(f"{BACKUPS} {HOLD_SLOT}", collection="staff", max_tokens=200)
        with contextlib.closing(stream):
            next(chunk for chunk in stream if chunk.response)
            yield


def queued(server):
    return server.metric('nv_inference_pending_request_count{model="admit",version="1"}')


@pytest.mark.parametrize("port", PORTS)
@pytest.mark.parametrize("version", ["released", "today"])
def test_every_method_and_option_works(server, request, version, port):
    package = request.getfixturevalue("released") if version == "released" else triton_rag
    where = address(server, port, key="payroll")

    async def use_async_client():
        async with package.AsyncClient(*where) as client:
            pieces = [chunk.response async for chunk in client.stream(BACKUPS, collection="staff")]
            return "".join(pieces), (await client.ask(BACKUPS, collection="staff")).response

    with package.Client(*where) as client:
        answer = client.ask(BACKUPS, priority=1, **EVERY_OPTION)
        first, *pieces, last = client.stream(BACKUPS, **EVERY_OPTION)
        groups = None if port == "gateway" else ["hr"]
        found = client.search("When are salaries paid?", collection="staff", groups=groups)

    assert answer.response == "".join(chunk.response for chunk in pieces) == "Nightly backups are kept"
    assert (
        [each.doc_id for each in answer.sources] == [each.doc_id for each in first.sources] == ["backups.md"]
    )
    assert answer.details.finish_reason == last.details.finish_reason == "stop"
    assert found.sources[0].doc_id == "hr/pay.txt"
    assert asyncio.run(use_async_client()) == (ANSWER, ANSWER)


@pytest.mark.parametrize(
    "options", [{"max_tokens": -1}, {"collection": "missing"}, {"filter": {"a": {"b": 1}}}]
)
def test_bad_input_is_an_invalid_request(server, released, options):
    assert_raised("InvalidRequest", released, server, **options)


def test_a_key_is_denied_or_over_its_limit(server, released):
    assert outcome(released, address(server, "gateway", "former"), "search") == "AccessDenied"
    assert outcome(released, address(server, "gateway"), "ask", priority=1) == "AccessDenied"
    limited = address(server, "gateway", "limited")
    assert [outcome(released, limited, "search") for _ in range(2)] == [None, "Overloaded"]


def test_an_engine_that_fails_a_job_is_a_server_error(server, released):
    assert_raised("RagError", released, server, f"{BACKUPS} {FAIL_JOB}")
    # This error follows the sources, so even on Triton's HTTP port the client goes by its words.
    assert outcome(released, address(server, "http"), "stream", f"{BACKUPS} {FAIL_JOB}") == "RagError"


@pytest.mark.parametrize("name", ["corrupt", "other-encoder"])
def test_a_collection_that_cannot_be_served_is_a_server_error(server, released, tmp_path, name):
    collections = server.folder / "home/collections"
    shutil.copytree(server.folder / "other-encoder", tmp_path / name)
    for manifest in (tmp_path / name).rglob("manifest.json") if name == "corrupt" else ():
        manifest.write_text("{")
    (tmp_path / name).rename(collections / name)
    try:
        wait_for(lambda: server.search(BACKUPS, collection=name).status == 500)
        assert_raised("RagError", released, server, collection=name)
    finally:
        (collections / name).rename(tmp_path / name)


def test_a_timeout_before_admission_is_overload(server, released):
    with holding_the_only_slot(released, server):
        assert_raised("Overloaded", released, server, timeout_ms=500)


def test_a_full_queue_or_a_timeout_in_it_is_overload(server, released):
    with ThreadPoolExecutor() as pool, holding_the_only_slot(released, server):
        # `admit` holds the first of these, and the others wait in Triton's queue.
        waiting = [pool.submit(server.ask, BACKUPS, collection="staff")]
        wait_for(lambda: server.metric("rag_admit_waiting") == 1)
        # Triton's HTTP port takes no queue timeout on a stream.
        assert_raised("Overloaded", released, server, ports=("grpc", "gateway"), timeout_ms=200)
        wait_for(lambda: queued(server) == 0)
        waiting.append(pool.submit(server.ask, BACKUPS, collection="staff"))
        wait_for(lambda: queued(server) == 1)
        assert_raised("Overloaded", released, server)

    assert [future.result()["response"] for future in waiting] == [ANSWER, ANSWER]


def test_too_many_searches_are_overload(server, released):
    # A call to `intake` alone starts a search that never finishes.
    for _ in range(2):
        assert server.infer("intake", id="stuck", search_query=BACKUPS).status == 200
    try:
        assert_raised("Overloaded", released, server, methods=["search"])
    finally:
        server.infer("rag_cancel", request_id="stuck")


def test_a_request_cancelled_before_generation_is_not_blamed_on_the_caller(server, released):
    with ThreadPoolExecutor() as pool, holding_the_only_slot(released, server):
        messages = pool.submit(lambda: list(server.stream(BACKUPS, collection="staff", id="doomed")))
        wait_for(lambda: server.infer("rag_cancel", request_id="doomed")["cancelled"])
        words = messages.result()[-1]["error"]

    # The client chooses its own ids, so the message is handed to the function that reads it.
    errors = importlib.import_module("released_rag.client.errors")
    assert isinstance(errors.streamed_error(words), released.Unavailable)


def test_an_engine_that_died_or_is_restarting_is_unavailable(server, released):
    (server.folder / "engine-must-wait").touch()
    try:
        assert (
            outcome(released, address(server, "grpc"), "stream", f"{BACKUPS} {KILL_ENGINE}") == "Unavailable"
        )
        wait_for(lambda: not server.healthy())
        assert_raised("Unavailable", released, server)
    finally:
        (server.folder / "engine-must-wait").unlink()
        wait_for(server.healthy)


def test_a_draining_server_is_unavailable(server, released):
    """This comes last, because it stops the shared server."""
    with holding_the_only_slot(released, server):
        server.process.send_signal(signal.SIGINT)
        wait_for(lambda: not server.healthy())
        assert_raised("Unavailable", released, server)
    server.process.wait(60)

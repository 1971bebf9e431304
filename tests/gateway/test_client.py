"""The Python client and `ask`, at each of a server's three addresses."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.doubles.scripted_engine import script
from tests.gateway.front import BACKUPS, ENDLESS, SLOTS
from tests.harness import wait_for
from triton_rag import AccessDenied, AsyncClient, Client, InvalidRequest, Overloaded, RagError
from triton_rag.cli.main import main

ANSWER = "Kept for 35 days [1]. 备份 😀"


@pytest.fixture(params=["grpc", "http", "gateway"])
def where(request, server, front):
    port = getattr(server, f"{request.param}_port")
    return {"url": f"127.0.0.1:{port}", "key": front.key if request.param == "gateway" else None}


def wait_until_ended(server, count):
    wait_for(lambda: len(server.journal("end")) == count, seconds=15)


def test_ask_stream_and_search(where):
    question, history = script(say=f"{ANSWER} END", per_step=1), [{"role": "system", "content": "Be brief."}]
    options = {"stop_words": ["END", "xx"], "history": history, "top_p": 0.5, "seed": 1, "timeout_ms": 60_000}
    with Client(**where) as client:
        answer, chunks = client.ask(question, priority=3, **options), list(client.stream(question, **options))
        found = client.search("lunch", collection="staff", max_passages=1)
        filtered = client.search(BACKUPS, filter={"team": ["storage"]})

    assert answer.response == "".join(chunk.response for chunk in chunks) == ANSWER
    assert chunks[0].sources == answer.sources and answer.sources[0].doc_id == "backups.md"
    assert chunks[-1].details.citations[0].sources == answer.details.citations[0].sources == [1]
    assert [source.doc_id for source in found.sources + filtered.sources] == ["lunch.md", "ERR-5007"]


def test_history_several_collections_groups_and_user(server, where, with_key):
    where = where | ({"key": with_key(groups=("hr", "sales")).key} if where["key"] else {})
    history = [{"role": "user", "content": BACKUPS}, {"role": "assistant", "content": "35 days."}]
    options = {
        "top_k": 5,
        "frequency_penalty": 0.1,
        "repetition_penalty": 1.1,
        "json_schema": {"type": "object"},
    }
    with Client(**where) as client:
        for groups, sees_pay in ((["hr"], True), (["sales"], False)):
            found = client.search("salaries", collections=["default", "staff"], groups=groups, priority=3)
            assert ("pay.md" in [source.doc_id for source in found.sources]) == sees_pay
        assert client.search("And the weekly ones?", history=history).sources[0].doc_id == "backups.md"
        assert client.ask(script(say="{}"), collections=["default", "staff"], **options).response == "{}"
        # A filter that matches nothing gets a refusal, which the gateway sends in OpenAI's own field.
        refusal = client.ask(BACKUPS, filter={"team": "none"}, **options).response
        pieces = [chunk.response for chunk in client.stream(BACKUPS, filter={"team": "none"}, **options)]
        assert refusal and "".join(pieces) == refusal
        if where["key"]:
            client.search(BACKUPS, user="ann")
            assert json.loads((server.folder / "audit.jsonl").read_text().splitlines()[-1])["user"] == "ann"
        else:
            for call in (lambda: client.search(BACKUPS, user="ann"), client.list_collections):
                with pytest.raises(InvalidRequest, match="use the gateway's"):
                    call()


def test_errors_are_typed(where):
    with Client(**where) as client:
        for send in (client.ask, lambda *given, **options: list(client.stream(*given, **options))):
            with pytest.raises(InvalidRequest, match=r"^max_tokens must be from 1 to 2048, not 0$") as bad:
                send(BACKUPS, max_tokens=0)
            assert bad.value.code == "invalid_request"
            with pytest.raises(InvalidRequest, match="no collection") as bad:
                send(BACKUPS, collection="missing")
            assert bad.value.code == ("model_not_found" if where["key"] else "unknown_collection")
            with pytest.raises(InvalidRequest):
                send("\ud800")
            with pytest.raises(RagError, match=r"scripted failure$") as bad:
                send(script(fault="raise"))
            assert (type(bad.value), bad.value.code) == (RagError, "internal_error")


def test_a_dropped_stream_is_cancelled(server, where):
    with Client(**where) as client:
        for _ in client.stream(ENDLESS):
            wait_for(lambda: server.journal("start"))
            break
        wait_until_ended(server, 1)


def test_a_request_times_out_in_the_queue(server, where):
    with Client(f"127.0.0.1:{server.grpc_port}") as holder, Client(**where) as client:
        held = [holder.stream(ENDLESS) for _ in range(SLOTS)]
        assert all(next(stream).sources for stream in held)
        with pytest.raises(Overloaded):
            client.ask(BACKUPS, timeout_ms=100)
    wait_until_ended(server, SLOTS)


def test_the_async_client_answers_and_cancels(server, where):
    async def use():
        async with AsyncClient(**where) as client:
            answer, found = await asyncio.gather(client.ask(BACKUPS), client.search(BACKUPS))
            pieces = [chunk.response async for chunk in client.stream(BACKUPS)]
            assert (answer.response, "".join(pieces), found.sources[0].doc_id) == (
                BACKUPS,
                BACKUPS,
                "backups.md",
            )

            task = asyncio.create_task(client.ask(ENDLESS))
            await asyncio.to_thread(wait_for, lambda: len(server.journal("start")) == 3)
            task.cancel()
            await asyncio.to_thread(wait_until_ended, server, 3)
            await anext(still_open := client.stream(ENDLESS))
            await asyncio.to_thread(wait_for, lambda: len(server.journal("start")) == 4)
        await asyncio.to_thread(wait_until_ended, server, 4)
        await still_open.aclose()

    asyncio.run(use())


def test_closing_the_client_cancels_another_threads_call(server, where):
    with ThreadPoolExecutor() as pool:
        with Client(**where) as client:
            asking = pool.submit(client.ask, ENDLESS)
            wait_for(lambda: server.journal("start"))
        wait_until_ended(server, 1)
        assert isinstance(asking.exception(15), RagError | None)


over_http = pytest.mark.parametrize("where", ["http", "gateway"], indirect=True)


def connections_to(where):
    port = int(where["url"].rpartition(":")[2])
    return {each.laddr for each in psutil.Process().net_connections() if port in each.raddr[1:]}


@over_http
def test_http_calls_share_a_connection_and_use_no_proxy(where, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "unusable://")
    before = connections_to(where)
    with Client(**where) as client:
        client.search(BACKUPS)
        (first,) = connections_to(where) - before
        with pytest.raises(InvalidRequest):
            client.ask("")
        assert client.ask(BACKUPS).response == BACKUPS
        assert connections_to(where) - before == {first}
        # Some readers of event streams would split a line at these.
        text = "a\u2028b\x85c"
        assert "".join(chunk.response for chunk in client.stream(script(say=text))) == text
        # Triton would wait for an idle connection when it stops.
        wait_for(lambda: not connections_to(where) - before, seconds=15)
        assert client.search(BACKUPS).sources


@over_http
def test_async_http_calls_take_no_thread_and_outlive_an_event_loop(server, where):
    async def hold_every_slot():
        threads, streams = set(threading.enumerate()), [client.stream(ENDLESS) for _ in range(SLOTS)]
        await asyncio.gather(*map(anext, streams))
        started = set(threading.enumerate()) - threads
        await asyncio.gather(*(stream.aclose() for stream in streams))
        await client.close()
        return started

    client = AsyncClient(**where)
    assert asyncio.run(client.search(BACKUPS)).sources
    assert not asyncio.run(hold_every_slot())


@over_http
def test_an_http_client_works_on_both_sides_of_a_fork(where):
    # In a program of its own, because forking a process that has used gRPC is not safe.
    code = (
        "import os, sys, triton_rag; client = triton_rag.Client(*sys.argv[1:]); client.search('a');"
        "child = os.fork(); client.search('b'); child and sys.exit(os.wait()[1] or not client.search('c'))"
    )
    command = [sys.executable, "-W", "ignore", "-c", code, where["url"], where["key"] or ""]
    done = subprocess.run(command, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


def test_wrong_addresses_and_keys_are_explained(server):
    for port, key, error, named in (
        (server.gateway_port, None, AccessDenied, "needs a key"),
        (server.gateway_port, "wrong", AccessDenied, "unknown"),
        (server.grpc_port, "any", InvalidRequest, "takes no key"),
        (server.metrics_port, None, RagError, "check the address"),
    ):
        with pytest.raises(error, match=named):
            Client(f"http://127.0.0.1:{port}", key).search(BACKUPS)


def test_the_commands_print_answers_and_sources(server, where, capsys):
    flags = ["--url", f"http://{where['url']}/", *(["--key", where["key"]] if where["key"] else [])]
    main(["ask", script("Where are bicycles parked?", say="In the cellar."), *flags])
    printed = capsys.readouterr().out
    assert printed.startswith("In the cellar.\n\nSources:\n[1] ") and "(office.pdf, page " in printed

    main(["ask", "When is lunch?", "--collection", "staff", "--json", *flags])
    assert json.loads(capsys.readouterr().out)["sources"][0]["doc_id"] == "lunch.md"
    main(["search", BACKUPS, "--filter", '{"team": "storage"}', *flags])
    assert capsys.readouterr().out.startswith("[1] ERR-5007: volume full")


def test_the_terminal_gets_no_control_characters(server, front, capsys, monkeypatch):
    monkeypatch.setenv("TRITON_RAG_KEY", front.key)
    question = script("Do zebras have stripes?", say="Yes\x1b]0;title\x07\r.")
    for arguments in (["ask"], ["ask", "--json"], ["search"], ["search", "--json"]):
        main([*arguments, question, "--pipeline", str(server.pipeline)])
        printed = capsys.readouterr().out
        assert "onerror" in printed and printed.replace("\n", "").isprintable()


def test_a_program_that_ends_in_a_stream_cancels_it(server, where):
    code = (
        "import sys, triton_rag; s = triton_rag.Client(*sys.argv[2:]).stream(sys.argv[1]); next(s), next(s)"
    )
    command = [sys.executable, "-c", code, ENDLESS, where["url"], where["key"] or ""]
    done = subprocess.run(command, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
    wait_until_ended(server, 1)


def test_ctrl_c_cancels_the_request(server):
    command = [*server.command, "ask", "--pipeline", str(server.pipeline), ENDLESS]
    # A suite that runs in a shell's background would pass on its ignoring of SIGINT.
    with subprocess.Popen(["env", "--default-signal=INT", *command], stdout=subprocess.PIPE) as asking:
        assert asking.stdout.read(4) == b"word"
        asking.send_signal(signal.SIGINT)
        assert asking.wait(30) == 130
    wait_until_ended(server, 1)

"""What each kind of caller sees of further steps, through the real Triton and gateway."""

import json

import pytest
from playwright.sync_api import expect

from tests.gateway.front import CHAT, MCP, MCP_HEADERS, Front, audit_entries, chat, tool_call
from tests.harness import Deployment, scripted_llm
from tests.page import conftest as page_fixtures
from tests.page.site import ask, begin
from tests.steps.test_served_steps import CHAIN, COUNT, COUNTED, LIST, reply, write_drive
from triton_rag.client.clients import Client

QUERY = 'number of rows where Type = "Laptop" and Team = "Finance"'
browser, visit = page_fixtures.browser, page_fixtures.visit


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shown")
    options = {"judges": True, "replies": str(folder / "replies.json")}
    settings = {
        "llm": scripted_llm(folder, slots=2, context_tokens=4096, options=options),
        "reranker": {"candidates": 4},
        "checks": {"coverage": True},
        "gateway": {"audit_log": "./audit.jsonl"},
    }
    write_drive(folder / "drive")
    with Deployment(folder, settings) as deployment:
        reply(deployment)
        deployment.run("index", folder / "drive")
        yield deployment.start()


@pytest.fixture
def front(server):
    return Front(server.gateway_port)


@pytest.mark.parametrize("port", ["grpc_port", "http_port", "gateway_port"])
def test_a_stream_tells_of_steps_only_when_asked_to(server, port):
    with Client(f"127.0.0.1:{getattr(server, port)}") as client:
        usual, told = list(client.stream(COUNT)), list(client.stream(COUNT, progress=True))
        assert client.ask(LIST).steps[0]["total"] == 11
        assert client.ask(COUNT, effort="fast").steps == []
    assert usual[0].sources[0].query == QUERY and not any(chunk.step for chunk in usual)
    assert told[0].step == {"tool": "table", "query": QUERY, "doc_id": "assets.csv", "collection": "default"}
    assert told[1].sources == usual[0].sources
    assert told[-1].details.steps[0]["rows"] == 40


def test_ask_prints_the_steps_apart_from_the_answer(server):
    printed = server.run("ask", COUNT)
    assert f"Querying assets.csv: {QUERY}" in printed.stderr
    assert printed.stdout.startswith(COUNTED[:-5]) and f"[1] {QUERY} (assets.csv)" in printed.stdout
    assert "effort" in server.run("ask", COUNT, "--effort", "fast").stdout


def test_openais_client_and_agents_get_the_steps(front):
    client, more = front.openai(), {"progress": True, "append_sources": True}
    chunks = list(
        client.chat.completions.create(model="default", stream=True, extra_body=more, **chat(COUNT))
    )
    assert (chunks[0].step["tool"], chunks[0].choices) == ("table", [])
    assert "".join(c.choices[0].delta.content or "" for c in chunks[1:]).endswith(f"[1] assets.csv: {QUERY}")
    *_, last = client.responses.create(
        model="default", input=LIST, stream=True, extra_body={"progress": True}
    )
    assert last.response.details["steps"][0]["total"] == 11
    assert len(last.response.output[0].content[0].annotations) == 11
    for effort, steps in (("fast", 0), ("thorough", 1)):
        result = front.send(MCP, tool_call("ask", query=COUNT, effort=effort), MCP_HEADERS).json["result"]
        assert len(result["structuredContent"]["details"]["steps"]) == steps


@pytest.mark.parametrize(
    ("question", "tool", "read"),
    [(COUNT, "table", "assets.csv"), (CHAIN, "search", "origins.md"), (LIST, "list", "guide-10.md")],
)
def test_each_step_is_counted_and_audited_without_its_words(server, front, question, tool, read):
    series = f'rag_steps_total{{tool="{tool}",worker="postprocessor'
    before = server.metric(series)
    entries = audit_entries(server, front.send(CHAT, chat(question)).json["id"])
    [step] = [entry for entry in entries if "step" in entry]
    assert step["step"] == tool and read in step["documents"]
    assert not any(word in json.dumps(entries) for word in ("Finance", "Moberg", "Tallybook", "pay.md"))
    assert server.metric(series) == before + 1


def test_the_page_shows_a_step_before_the_answer(server, front, visit):
    page = visit(front)
    expect(page.get_by_role("button", name="Documents")).to_be_enabled()
    turn = ask(page, LIST)
    expect(turn.locator(".steps")).to_contain_text("“Tallybook” (11 documents)")
    expect(turn.locator(".answer li .citation")).to_have_count(11)
    page.get_by_role("button", name="New chat").click()

    replies = json.loads((file := server.folder / "replies.json").read_text())
    file.write_text(json.dumps({"^Sources:.*Visby": {"say": "Visby.", "seconds": 3600}} | replies))
    try:
        turn = begin(page, CHAIN)
        expect(turn.locator(".steps")).to_contain_text("Ida Moberg")
        page.keyboard.press("Escape")
    finally:
        reply(server)

"""The tools for agents, through the official SDK's client."""

import asyncio
import contextlib
import json

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from tests.doubles.scripted_engine import script
from tests.gateway.front import BACKUPS, ENDLESS, MCP, MCP_HEADERS, Front, audit_entries, tool_call
from tests.harness import wait_for
from triton_rag.gateway.auth.keys import revoke_key

SALARIES = {"query": "When are salaries paid?", "collection": "staff"}


@contextlib.asynccontextmanager
async def connected(front, mode="auto"):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {front.key}"}, timeout=60) as http:
        transport = streamable_http_client(front.url + MCP, http_client=http)
        async with Client(transport, mode=mode) as client:
            yield client


def use(front, tool, mode="auto", **arguments):
    async def call():
        async with connected(front, mode) as client:
            return await client.call_tool(tool, arguments)

    result = asyncio.run(call())
    assert json.loads(result.content[0].text) == result.structured_content
    assert result.is_error == ("error" in result.structured_content)
    return result.structured_content


def documents(result):
    return [source["doc_id"] for source in result["sources"]]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_agent_lists_its_tools_searches_and_asks(with_key, mode):
    front = with_key(collections=("default",))

    async def explore():
        async with connected(front, mode) as client:
            with pytest.raises(MCPError, match="search, ask"):
                await client.call_tool("delete", {})
            return (await client.list_tools()).tools

    tools = asyncio.run(explore())
    assert [tool.name for tool in tools] == ["search", "ask", "read_document"]
    assert all(tool.description.endswith("Collections: default.") for tool in tools)
    assert documents(use(front, "search", mode, query=BACKUPS, filter={"team": "storage"})) == ["ERR-5007"]
    answer = use(front, "ask", mode, query=script(say="They are kept for 35 days [1]."))
    assert (answer["response"], documents(answer)[0]) == ("They are kept for 35 days [1].", "backups.md")


def test_tools_have_the_keys_rights_and_are_audited(server, with_key):
    member, outsider = with_key("agent", groups=("hr",)), with_key()
    for tool in ("search", "ask"):
        found = use(member, tool, **SALARIES)
        (entry,) = audit_entries(server, found["details"]["request_id"])
        assert (entry["key"], entry["route"], entry["documents"]) == ("agent", MCP, documents(found))
        assert "pay.md" in documents(found) and "25th" not in str(use(outsider, tool, **SALARIES))
        confined = use(
            with_key(collections=("default",)), tool, query="pay", collections=["default", "staff"]
        )
        assert confined["error"]["code"] == "model_not_found"


def test_an_agent_reads_on_from_a_source(server, front):
    source = use(front, "search", query=BACKUPS)["sources"][1]
    place = {name: source[name] for name in ("doc_id", "collection", "start")}

    part = use(front, "read_document", **place, max_chars=len(source["text"]))
    whole = use(front, "read_document", doc_id=source["doc_id"])
    assert (part["text"], part["end"]) == (source["text"], source["end"])
    assert source["text"] in whole["text"] and whole["end"] == whole["length"] == len(whole["text"])


def test_reading_follows_the_groups_that_a_portal_names(server, with_key):
    portal, body = with_key(groups=("hr",)), tool_call("read_document", doc_id="pay.md", collection="staff")

    shown = portal.send(f"{MCP}?user=ann", body, MCP_HEADERS)
    (entry,) = audit_entries(server, shown.headers["X-Request-Id"])
    assert "25th" in shown.text and (entry["user"], entry["documents"]) == ("ann", ["pay.md"])
    for front, path in ((portal, f"{MCP}?groups=%5B%5D"), (with_key(), MCP)):
        result = front.send(path, body, MCP_HEADERS).json["result"]
        assert result["structuredContent"]["error"]["code"] == "document_not_found"


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({}, "query"),
        ({"query": "x" * 5000}, "too long"),
        ({"query": "pay", "filters": {"team": "storage"}}, "filters"),
        ({"query": "pay", "groups": ["hr"]}, "groups"),
        ({"query": "pay", "max_passages": 2**64}, "max_passages"),
    ],
)
def test_an_agent_is_told_what_was_wrong(front, arguments, named):
    error = use(front, "search", **arguments)["error"]
    assert error["code"] == "invalid_request" and named in error["message"]


def test_every_request_needs_a_live_key_within_its_rate(with_key):
    front, body = with_key("brief", rate_limit=2), tool_call("search", query=BACKUPS)

    assert Front(front.port).send(MCP, body, MCP_HEADERS).status == 401
    assert [front.send(MCP, body, MCP_HEADERS).status for _ in range(3)] == [200, 200, 429]
    revoke_key("brief")
    assert front.send(MCP, body, MCP_HEADERS).status == 401


def test_a_proxys_host_name_is_accepted(front):
    reply = front.send(MCP, tool_call("search", query=BACKUPS), MCP_HEADERS | {"Host": "rag.example.com"})
    assert reply.json["result"]["isError"] is False


def test_malformed_messages_are_refused_and_not_logged(server, front):
    bad_call = tool_call("search") | {"params": {"name": ["my secret"], "arguments": "my secret"}}
    for body in (b"", b"{", b"[" * 50_000, {"method": "my secret"}, bad_call):
        reply = front.send(MCP, body, MCP_HEADERS)
        assert reply.status < 500 and reply.json["error"]
    assert "my secret" not in server.log.read_text()


def test_there_is_no_session_to_listen_to(front):
    assert front.send(MCP, headers=MCP_HEADERS).status == 405


def test_an_agent_that_subscribes_to_changes_is_refused_and_served_on(front):
    async def subscribe():
        async with connected(front) as client:
            with pytest.raises(MCPError, match="not found"):
                async with client.listen(tools_list_changed=True):
                    pass
            return await client.call_tool("search", {"query": BACKUPS})

    assert documents(asyncio.run(subscribe()).structured_content)[0] == "backups.md"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_agent_that_leaves_frees_its_slot(server, front, mode):
    async def leave():
        async with connected(front, mode) as client:
            asking = asyncio.create_task(client.call_tool("ask", {"query": ENDLESS}))
            await asyncio.to_thread(wait_for, lambda: server.journal("start"))
            asking.cancel()

    asyncio.run(leave())
    wait_for(lambda: server.journal("end"), seconds=15)
    assert "Traceback" not in server.log.read_text()

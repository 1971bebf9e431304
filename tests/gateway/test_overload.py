"""Requests that are too large or too many must not hurt other callers."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.gateway.front import BACKUPS, CHAT, INFER, MCP, MCP_HEADERS, SEARCH, Front, chat, tool_call
from tests.harness import infer_body
from triton_rag import Client
from triton_rag.client.relay import relay_async
from triton_rag.errors import InvalidRequest
from triton_rag.gateway import service
from triton_rag.gateway.auth.keys import create_key
from triton_rag.gateway.exchange import decode

EMBEDDINGS = "/v1/embeddings"
HUGE = "x" * 8_000_000


def test_huge_inputs_never_reach_tritons_shared_memory(server, front):
    def shared_bytes():
        return sum(each.stat().st_size for each in Path("/dev/shm").glob(f"{server.runtime_folder().name}*"))

    requests = [
        (CHAT, chat(HUGE)),
        (CHAT, chat(HUGE, stream=True)),
        (CHAT, chat(HUGE, model="triton-rag/llm")),
        (CHAT, chat(stop=HUGE)),
        (CHAT, chat(json_schema={"title": HUGE})),
        (SEARCH, {"query": HUGE}),
        (SEARCH, {"query": BACKUPS, "filter": {"team": HUGE}}),
        (SEARCH, {"query": BACKUPS, "history": [{"role": "user", "content": HUGE}]}),
        (EMBEDDINGS, {"input": HUGE}),
        (INFER, infer_body(query=HUGE)),
        (INFER, infer_body(query=[BACKUPS] * 2, history=["", HUGE])),
        (MCP, tool_call("ask", query=HUGE)),
    ]
    before = shared_bytes()
    with ThreadPoolExecutor(len(requests)) as pool:
        replies = list(pool.map(lambda request: front.send(*request, MCP_HEADERS), requests))

    assert all("is too long; the limit is" in reply.text for reply in replies)
    assert shared_bytes() == before > 0
    assert front.send(CHAT, chat()).status == 200


@pytest.mark.parametrize("path", [CHAT, SEARCH, EMBEDDINGS, INFER, MCP])
def test_a_body_of_empty_lists_is_refused_unparsed(front, path):
    reply = front.send(path, b'{"input": [' + b"[]," * 2_700_000 + b"[]]}", MCP_HEADERS)
    assert reply.status == 400 and "more than 100,000 JSON values" in reply.text


@pytest.mark.parametrize("text", ["[],", '"[', '\\",{', "\\"])
def test_only_values_count_and_not_the_text_within_them(text):
    texts = [text * 60] * 2048
    assert decode(json.dumps(texts).encode(), list) == texts
    with pytest.raises(InvalidRequest, match="JSON values"):
        decode(json.dumps([text, *[{}] * 60_000]).encode(), list)


def test_large_embedding_calls_do_not_shut_out_searches(with_key):
    bulk, urgent = with_key(), with_key(priority=1)
    body = {"input": ["Backups are kept for a month. " * 2] * 64}
    with ThreadPoolExecutor(2) as pool:
        calls, statuses = [pool.submit(bulk.send, EMBEDDINGS, body) for _ in range(2)], []
        while not any(call.done() for call in calls):
            statuses.append(urgent.send(SEARCH, {"query": BACKUPS}).status)

    assert set(statuses) == {call.result().status for call in calls} == {200}


def test_searches_and_embeddings_carry_a_priority(own_gateway, monkeypatch):
    port, sent = own_gateway().port, []
    monkeypatch.setattr(
        service, "relay_async", lambda triton, call: sent.append(call) or relay_async(triton, call)
    )
    urgent, ordinary = (Front(port, create_key(f"p{n}", priority=n)[0]) for n in (1, 2))

    def priorities(front, path, **body):
        sent.clear()
        return front.send(path, body).status, {call.priority for call in sent}

    assert priorities(urgent, SEARCH, query=BACKUPS) == (200, {1})
    assert priorities(urgent, SEARCH, query=BACKUPS, priority=3) == (200, {3})
    with Client(urgent.url, urgent.key) as client:
        client.search(BACKUPS, priority=2)
    assert sent[-1].priority == 2
    assert priorities(ordinary, SEARCH, query=BACKUPS, priority=1) == (403, set())
    assert priorities(urgent, EMBEDDINGS, input="a", priority=1) == (200, {1})
    assert priorities(ordinary, EMBEDDINGS, input="a") == (200, {2})
    assert priorities(ordinary, EMBEDDINGS, input=["a"] * 33) == (200, {3})


@pytest.mark.parametrize("seed", [2**63, 2**64 - 1, 2**64, -(2**64), 10**40])
def test_no_seed_is_a_server_error(front, seed):
    assert front.send(CHAT, chat(seed=seed, temperature=1)).status == 200
    reply = front.send(INFER, infer_body(query=BACKUPS, seed=seed))
    assert reply.status == (200 if 0 <= seed < 2**64 else 400)

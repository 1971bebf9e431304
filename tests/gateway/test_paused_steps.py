"""What callers get of the replies that Triton garbles, once it has given up on a paused step."""

from dataclasses import replace

import pytest

from tests.gateway.front import BACKUPS, CHAT, INFER, SEARCH, chat
from tests.harness import infer_body
from triton_rag import Client, Unavailable
from triton_rag.client import grpc_transport, http_transport
from triton_rag.protocol.errors import triton_error


def test_a_reply_to_another_request_is_never_shown(server, own_gateway, monkeypatch):
    front, request, encode = own_gateway(), grpc_transport._request, http_transport._encode
    monkeypatch.setattr(grpc_transport, "_request", lambda call: request(replace(call, id="earlier")))
    monkeypatch.setattr(http_transport, "_encode", lambda body: encode(body | {"id": "earlier"}))

    for path, body in ((CHAT, chat()), (SEARCH, {"query": BACKUPS})):
        reply = front.send(path, body)
        assert reply.status == 503 and "35 days" not in reply.text
    for url in (f"grpc://127.0.0.1:{server.grpc_port}", f"http://127.0.0.1:{server.http_port}"):
        with Client(url) as client, pytest.raises(Unavailable, match="another request"):
            client.search(BACKUPS)


def test_a_reply_that_lost_its_details_is_never_shown(server, own_gateway, monkeypatch):
    front, read = own_gateway(), grpc_transport._outputs

    def without_details(response):
        return {name: rows for name, rows in read(response).items() if name != "details"}

    monkeypatch.setattr(grpc_transport, "_outputs", without_details)

    for path, body in ((CHAT, chat()), (SEARCH, {"query": BACKUPS}), (INFER, infer_body(query=BACKUPS))):
        reply = front.send(path, body)
        assert reply.status == 503 and "35 days" not in reply.text
    with Client(f"grpc://127.0.0.1:{server.grpc_port}") as client, pytest.raises(Unavailable):
        client.search(BACKUPS)


@pytest.mark.parametrize(
    ("error", "otherwise"),
    [
        (triton_error("Failed to copy the output tensor to buffer", 500), 500),
        (triton_error("expected 2 inputs but got 1 inputs for model 'retriever'", 400), 400),
        (UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid start byte"), 500),
    ],
)
def test_any_failure_just_after_a_pause_is_worth_a_retry(own_gateway, monkeypatch, error, otherwise):
    def fail(_):
        raise error

    monkeypatch.setattr(grpc_transport, "_outputs", fail)

    assert own_gateway(was_just_paused=lambda: True).send(CHAT, chat()).status == 503
    assert own_gateway().send(CHAT, chat()).status == otherwise

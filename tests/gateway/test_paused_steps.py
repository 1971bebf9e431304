"""The client's second line of defence against a reply that Triton gives to the wrong request."""

from dataclasses import replace

import pytest

from tests.gateway.front import BACKUPS, CHAT, INFER, SEARCH, chat
from tests.harness import infer_body
from triton_rag import Client, Unavailable
from triton_rag.client import grpc_transport, http_transport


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

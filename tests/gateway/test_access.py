"""Keys, and the door that they open."""

import json
import ssl
import stat
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import trustme
from tritonclient.grpc import service_pb2_grpc

from tests.gateway.front import BACKUPS, CHAT, INFER, SEARCH, Front, chat
from tests.harness import free_ports, infer_body
from triton_rag import Client, RagError
from triton_rag.cli.main import main
from triton_rag.errors import UnknownCollection
from triton_rag.gateway.auth.audit import AuditLog
from triton_rag.gateway.auth.caller import Caller
from triton_rag.gateway.auth.keys import create_key, key_file, read_keys, revoke_key
from triton_rag.gateway.preflight import check_gateway
from triton_rag.protocol.errors import tagged
from triton_rag.settings.pipeline import load_pipeline

REQUESTS = {
    CHAT: chat(),
    SEARCH: {"query": BACKUPS},
    INFER: infer_body(query=BACKUPS),
    "/v1/embeddings": {"input": "a"},
    "/v1/models": None,
    "/v1/models/default": None,
}


def statuses(front, headers=()):
    return {front.send(path, body, headers).status for path, body in REQUESTS.items()}


def test_keys_are_created_listed_and_revoked_with_no_restart(server, capsys):
    main(["keys", "create", "--group", "hr", "app", "--collection", "default", "--rate-limit", "99"])
    front = Front(server.gateway_port, capsys.readouterr().out.strip())
    assert statuses(front) == {200}
    assert front.key not in key_file().read_text()
    assert stat.S_IMODE(key_file().stat().st_mode) == 0o600
    with pytest.raises(SystemExit, match="revoke it first"):
        main(["keys", "create", "app"])

    main(["keys", "revoke", "app"])
    assert statuses(front) == statuses(Front(front.port)) == statuses(Front(front.port, "é")) == {401}
    assert front.send("/health").status == front.send("/").status == 200
    main(["keys"])
    assert "99/min" in capsys.readouterr().out
    main(["keys", "--json", "list"])
    listed = json.loads(capsys.readouterr().out)[-1]
    assert (listed["groups"], bool(listed["revoked"]), "sha256" in listed) == (["hr"], True, False)


def test_only_a_key_made_to_write_gains_that_right(capsys):
    main(["keys", "create", "reader"])
    main(["keys", "create", "writer", "--write"])
    assert json.loads(key_file().read_text())["format"] == 2
    assert [key.write for key in read_keys()] == [False, True]


def test_keys_made_at_once_are_all_kept():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create_key, "abcd"))
    assert sorted(key.name for key in read_keys()) == list("abcd")


def test_the_door_never_opens_again(own_gateway):
    keyless = own_gateway()
    assert statuses(keyless) == {200}
    keyed = Front(keyless.port, create_key("only")[0])
    assert (statuses(keyless), statuses(keyed)) == ({401}, {200})

    whole = key_file().read_text()
    newer, damaged = whole.replace('"format": 2', '"format": 3'), whole.replace("collections", "c")
    for content in ("", "{}", whole[:-9], newer, damaged):
        key_file().write_text(content)
        assert statuses(keyless) == statuses(keyed) == {503}
    key_file().write_text(whole)
    assert statuses(keyed) == {200}

    revoke_key("only")
    assert statuses(keyless) == statuses(keyed) == statuses(own_gateway()) == {401}
    key_file().unlink()
    assert statuses(keyless) == {401}


def test_without_keys_foreign_pages_and_labelled_documents_are_shut_out(own_gateway):
    front = own_gateway()
    for headers in ({"Origin": "https://example.com"}, {"Origin": "null"}, {"Host": "example.com"}):
        assert statuses(front, headers) == {403}
    assert statuses(front, {"Host": "localhost:9", "Origin": "http://localhost:9"}) == {200}
    found = front.send(SEARCH, {"query": "salaries", "collection": "staff"}).json
    assert [source["doc_id"] for source in found["sources"]] == ["lunch.md"]


def test_other_collections_look_as_if_they_did_not_exist(with_key):
    front = with_key(collections=("staff",))
    assert [model["id"] for model in front.send("/v1/models").json["data"]] == ["staff", "triton-rag/llm"]
    assert front.send(CHAT, chat()).json["model"] == "staff"

    def refusals(name):
        replies = [
            front.send(CHAT, chat(model=name)),
            front.send(SEARCH, {"query": "a", "collection": name}),
            front.send(INFER, infer_body(query=["a", "b"], collection=["staff", name])),
            front.send(f"/v1/models/{name}"),
            front.send("/v1/embeddings", {"input": "a", "model": name}),
        ]
        assert {reply.status for reply in replies} == {404}
        return [reply.text.replace(name, "NAME") for reply in replies]

    assert refusals("default") == refusals("missing")
    assert "default" not in str(refusals("missing"))


def test_the_rate_limit_is_for_each_key_and_counts_rows(with_key):
    limited, other = with_key(rate_limit=3), with_key(rate_limit=3)
    assert limited.send(INFER, infer_body(query=["a", "b"])).status == 200
    assert limited.send(SEARCH, REQUESTS[SEARCH]).status == 200

    refused = limited.send(CHAT, chat())
    assert (refused.status, refused.json["error"]["code"]) == (429, "rate_limit_exceeded")
    assert 1 <= int(refused.headers["Retry-After"]) <= 20
    assert other.send(CHAT, chat()).status == 200


def test_a_portal_has_one_rate_limit_for_all_of_its_users(with_key):
    portal = with_key(rate_limit=2)
    replies = [portal.send(SEARCH, {"query": "a", "user": user, "groups": [user]}) for user in "abc"]
    assert [reply.status for reply in replies] == [200, 200, 429]


class RecordingTriton(service_pb2_grpc.GRPCInferenceServiceServicer):
    def ModelInfer(self, request, context):
        self.parameters = {name: value.int64_param for name, value in request.parameters.items()}
        self.metadata = dict(context.invocation_metadata())
        error = UnknownCollection("there is no collection 'a'; name one of: hidden")
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, tagged(error))


def test_priority_timeout_and_trace_reach_triton(own_gateway):
    mock, triton = grpc.server(ThreadPoolExecutor(1)), RecordingTriton()
    service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(triton, mock)
    port = own_gateway({"grpc_port": mock.add_insecure_port("127.0.0.1:0")}).port
    mock.start()
    first, last = (Front(port, create_key(str(n), priority=n)[0]) for n in (1, 3))
    trace = f"00-{'a' * 32}-{'b' * 16}-01"

    reply = first.send(CHAT, chat(priority=1, timeout_ms=9000), {"traceparent": trace})
    assert (triton.parameters, triton.metadata["traceparent"]) == (
        {"priority": 1, "timeout": 9_000_000},
        trace,
    )
    assert reply.status == 503 and "hidden" not in reply.text
    for front, default in ((first, 2), (last, 3)):
        front.send(CHAT, chat())
        assert triton.parameters == {"priority": default}
    assert last.send(CHAT, chat(priority=2)).status == 403
    assert last.send(INFER, infer_body(parameters={"priority": 1}, query="a")).status == 403

    mock.stop(None).wait()
    assert first.send("/health").status == first.send(CHAT, chat(stream=True)).status == 503


def test_nothing_is_shown_that_cannot_be_audited(own_gateway, tmp_path):
    front = own_gateway(audit_log=str(tmp_path / "gone/audit.jsonl"))
    for path, body in ((CHAT, chat(stream=True)), *list(REQUESTS.items())[:3]):
        assert front.send(path, body).status == 503


def test_tls(own_gateway, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "own.pem"
    )
    port = own_gateway(tls_certificate=str(pem), tls_key=str(pem)).port

    with pytest.raises(RagError, match="cannot trust"):
        Client(f"https://127.0.0.1:{port}").search(BACKUPS)
    monkeypatch.setenv(ssl.get_default_verify_paths().openssl_cafile_env, str(tmp_path / "ca.pem"))
    for url in (f"https://127.0.0.1:{port}", f"127.0.0.1:{port}"):
        assert Client(url).ask(BACKUPS).response == BACKUPS


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"host": "0.0.0.0"}, "without keys"),
        ({"port": 8001}, "one of Triton's"),
        ({"tls_key": __file__}, "both"),
        ({"tls_key": __file__, "tls_certificate": __file__}, "matching pair"),
        ({"audit_log": f"{__file__}/audit"}, "cannot write"),
    ],
)
def test_mistakes_are_found_before_anything_loads(settings, named):
    create_key("gone")
    revoke_key("gone")
    with pytest.raises(RagError, match=named):
        check_gateway(load_pipeline("cpu", {"gateway": {"port": free_ports(1)[0], **settings}}))


def test_the_audit_log_escapes_controls_and_line_separators(tmp_path):
    names = ["a\u2028b\u2029\x85\x9b\x7f\x1b\u202e.md", "备份.md"]
    caller = Caller(user=names[0], allowed_collections=None, may_write=False, highest_priority=2)
    AuditLog(str(file := tmp_path / "audit.jsonl")).record(caller, "1", f"/{names[0]}", "staff", names)

    (line,) = file.read_text().splitlines()
    assert line.isprintable() and "备份" in line and json.loads(line)["documents"] == names

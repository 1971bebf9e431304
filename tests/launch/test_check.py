"""Runs `check` against a real server, directly and through a proxy that spoils things."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from tests.harness import Deployment, free_ports, scripted_llm
from triton_rag.cli.main import main

CHECKS = ["answer", "stream", "sampling", "schema", "cancel", "priority", "metrics"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    options = {"fail_sampling_while_exists": str(folder / "broken")}
    engine = "tests.doubles.sampling_engine:SamplingEngine"
    (folder / "zebra.md").write_text("The zebra project moves the payroll to Lisbon in March.")
    llm = scripted_llm(folder, engine=engine, slots=2, options=options)
    with Deployment(folder, {"llm": llm, "reranker": {"enabled": False}}) as deployment:
        deployment.run("index", folder / "zebra.md", "--collection", "zebra")
        deployment.key = json.loads(deployment.run("keys", "create", "zebra", "--json").stdout)["key"]
        yield deployment.start()


@pytest.fixture
def check(server, capsys):
    def run(*flags, only=CHECKS):
        skips = [f"--skip={name}" for name in CHECKS if name not in only]
        with suppress(SystemExit):
            main(["check", "--pipeline", str(server.pipeline), "--json", *skips, *flags])
        printed = capsys.readouterr().out
        assert not any(private in printed.lower() for private in ("zebra", "127.0.0.1", server.key.lower()))
        report = json.loads(printed)
        assert report["ok"] == all(each["verdict"] != "failed" for each in report["checks"])
        return {each["check"]: f"{each['verdict']}: {each['cause']}" for each in report["checks"]}

    return run


@contextmanager
def careless_proxy(port):
    """Forwards to the gateway, but buffers each reply, drops priorities, and ignores a caller who leaves."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0)).replace(
                b'"priority": 2', b'"priority": 3'
            )
            headers = {"Authorization": self.headers["Authorization"] or "none"}
            url = f"http://127.0.0.1:{port}{self.path}"
            reply = httpx2.request(
                self.command, url, content=body, headers=headers, trust_env=False, timeout=60
            )
            with suppress(OSError):
                self.send_response(reply.status_code)
                for name in ("Content-Type", "Triton-Rag-Gateway"):
                    self.send_header(name, reply.headers[name])
                self.end_headers()
                self.wfile.write(reply.content)

        do_POST = do_GET

    class Proxy(ThreadingHTTPServer):
        request_queue_size = 64

    with Proxy(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


@pytest.mark.parametrize("way", ["gateway", "grpc"])
def test_a_sound_deployment_passes(server, check, way):
    verdicts = check(
        *(["--key", server.key] if way == "gateway" else [f"--url=127.0.0.1:{server.grpc_port}"])
    )
    assert verdicts == dict.fromkeys(CHECKS, "passed: None")


def test_a_careless_proxy_is_found_out(server, check, monkeypatch):
    monkeypatch.setattr("triton_rag.evaluation.deployment.checks._CANCEL_SECONDS", 0.5)
    with careless_proxy(server.gateway_port) as url:
        verdicts = check("--url", url, "--key", server.key, only=["answer", "stream", "cancel", "priority"])
    assert [verdict.partition(":")[0] for verdict in verdicts.values()] == ["passed", *["failed"] * 3]
    assert "buffering" in verdicts["stream"]


def test_an_error_is_reported_by_its_code_alone(server, check, caplog):
    (server.folder / "broken").touch()
    try:
        assert check("--key", server.key, only=["sampling"]) == {
            "sampling": "failed: the error internal_error (500)"
        }
    finally:
        (server.folder / "broken").unlink()
    assert "Not in the report" in caplog.text


def test_what_needs_the_metrics_is_inconclusive_without_them(server):
    flags = [
        f"--metrics-url=http://127.0.0.1:{free_ports(1)[0]}/metrics",
        *(f"--skip={n}" for n in CHECKS[1:4]),
    ]
    lines = [
        line.split()[:2] for line in server.run("check", "--key", server.key, *flags).stdout.splitlines()
    ]
    assert lines[0] == ["passed", "answer"]
    assert lines[2:5] == [["inconclusive", name] for name in CHECKS[4:]]

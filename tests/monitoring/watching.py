"""Prometheus, a trace receiver and an engine double, for watching a real server."""

import base64
import contextlib
import json
import shutil
import subprocess
import threading
import urllib.error
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.harness import ROOT, free_ports

DEPLOY = ROOT / "deploy"


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def scrape(server):
    with urllib.request.urlopen(f"http://127.0.0.1:{server.metrics_port}/metrics") as response:
        return response.read().decode()


def total(server, name, **labels):
    """The sum of the series that have these labels."""
    lines = [line for line in scrape(server).splitlines() if line.startswith(name + "{")]
    wanted = [f'{label}="{value}"' for label, value in labels.items()]
    return sum(float(line.rpartition(" ")[2]) for line in lines if all(each in line for each in wanted))


class Prometheus:
    """Runs the committed configuration, with other targets and a faster clock."""

    def __init__(self, folder, ports):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yaml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        self._address = f"127.0.0.1:{free_ports(1)[0]}"
        self._process = subprocess.Popen(
            [
                program("prometheus"),
                f"--config.file={folder}/prometheus.yaml",
                f"--storage.tsdb.path={folder}/data",
                f"--web.listen-address={self._address}",
                "--log.level=error",
            ]
        )

    def close(self):
        self._process.terminate()
        self._process.wait(30)

    def get(self, path, **parameters):
        url = f"http://{self._address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url) as response:
            return json.load(response)["data"]

    def values(self, query):
        return [float(series["value"][1]) for series in self.get("query", query=query)["result"]]

    def has_scraped(self, port):
        with contextlib.suppress(urllib.error.URLError):
            return any(self.values(f'sum_over_time(up{{instance="127.0.0.1:{port}"}}[1h]) >= 2'))


@contextlib.contextmanager
def local_http(respond):
    """Serves `respond(body, headers)` on loopback, and yields the port."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = respond(self.rfile.read(int(self.headers.get("Content-Length", 0))), self.headers)
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server.server_port
        server.shutdown()


class Collector:
    """Keeps the spans that arrive over OTLP/HTTP."""

    def __init__(self):
        self.spans, self.bodies = [], []

    def receive(self, body, headers):
        self.bodies.append(body)
        if "json" in headers["Content-Type"]:
            # Triton sends OTLP's JSON, which has ids in hex where protobuf's has base64.
            request = json_format.ParseDict(
                json.loads(body, object_hook=_recode_ids), ExportTraceServiceRequest()
            )
        else:
            request = ExportTraceServiceRequest.FromString(body)
        for resource in request.resource_spans:
            self.spans += [span for scope in resource.scope_spans for span in scope.spans]
        return b""

    def trace(self, trace_id):
        return [span for span in self.spans if span.trace_id.hex() == trace_id]


def _recode_ids(fields):
    ids = fields.keys() & {"traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id"}
    return fields | {name: base64.b64encode(bytes.fromhex(fields[name])).decode() for name in ids}


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}

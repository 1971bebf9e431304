"""Runs the real `triton-rag` command and the real Triton, for tests and the soak."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import psutil
import tomli_w

from triton_rag.launch.server import free_ports
from triton_rag.settings.pipeline import merge_tables

ROOT = Path(__file__).resolve().parents[1]
SAMPLE = ROOT / "index/sample"
SMALL_LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCRIPTED = "tests.doubles.scripted_engine:ScriptedEngine"
_TYPES = {
    "explain": "BOOL",
    "max_passages": "INT32",
    "max_tokens": "INT32",
    "timeout_ms": "INT32",
    "temperature": "FP32",
    "top_p": "FP32",
    "seed": "UINT64",
    "top_k": "INT32",
    "frequency_penalty": "FP32",
    "presence_penalty": "FP32",
    "repetition_penalty": "FP32",
}


def wait_for(condition, seconds=60):
    """Returns the condition's first true value. The limit only guards against a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.02)
    return value


def scripted_llm(folder, **settings):
    """An [llm] table for the scripted engine. `random_weights` gets it the tokenizer alone."""
    options = {"journal": str(folder / "journal.jsonl"), **settings.pop("options", {})}
    return {"engine": SCRIPTED, "model": SMALL_LLM, "random_weights": True, "options": options, **settings}


@dataclass
class Result:
    status: int
    # Each output's rows, with JSON outputs parsed.
    rows: dict
    error: str = ""

    def __getitem__(self, name):
        assert self.status == 200, self.error
        return self.rows[name][0]


def parse_output(name, value):
    return json.loads(value) if name in ("sources", "details") else value


class Deployment:
    """A home, a pipeline file and free ports, all under one folder."""

    def __init__(self, folder, settings=None, command=(sys.executable, "-m", "triton_rag")):
        self.folder, self.command = folder, command
        self.http_port, self.grpc_port, self.metrics_port, self.gateway_port = free_ports(4)
        ports = {"http_port": self.http_port, "grpc_port": self.grpc_port, "metrics_port": self.metrics_port}
        self.pipeline = folder / "pipeline.toml"
        base = {"extends": "cpu", "llm": {"model": SMALL_LLM}, "server": ports}
        # Most tests have an LLM say any words, which the checks would hold back.
        base["checks"] = {"coverage": False, "support": False}
        base["gateway"] = {"port": self.gateway_port}
        self.pipeline.write_text(tomli_w.dumps(merge_tables(base, settings or {})))
        self.environment = os.environ | {"TRITON_RAG_HOME": str(folder / "home"), "PYTHONPATH": str(ROOT)}
        self.log = folder / "server.log"
        self.process = self.log_reader = None
        # A command under which `start` runs the server.
        self.serve_prefix = []

    def _arguments(self, subcommand, arguments):
        return [*self.command, *subcommand.split(), "--pipeline", str(self.pipeline), *map(str, arguments)]

    def run(self, subcommand, *arguments, check=True):
        done = subprocess.run(
            self._arguments(subcommand, arguments),
            env=self.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def start(self, subcommand="serve", *arguments, until="Ready in", through_pipe=False):
        """With `through_pipe`, the log passes through the process `log_reader`, which a test can stop."""
        with contextlib.ExitStack() as files:
            log = files.enter_context(self.log.open("w"))
            if through_pipe:
                self.log_reader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log)
                log = files.enter_context(self.log_reader.stdin)
            self.process = subprocess.Popen(
                [*self.serve_prefix, *self._arguments(subcommand, arguments)],
                env=self.environment,
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        wait_for(lambda: until in self.log.read_text() or self.process.poll() is not None, 800)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            self.process.wait(90)
        if self.log_reader:
            self.log_reader.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def processes(self, named=""):
        """The server's descendants whose command line has this text. Keepers repeat their child's."""
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                line = " ".join(process.cmdline())
                if named in line and not (named and "keeper.py" in line):
                    found.append(process)
        return found

    def runtime_folder(self):
        return Path(self.processes("bin/tritonserver")[0].environ()["TRITON_RAG_RUNTIME"])

    def as_it_sees(self, path):
        """The way to a path of the server's, which may have mounts of its own."""
        return Path(f"/proc/{self.process.pid}/root{path}")

    def journal(self, event=None):
        """What the scripted engine was asked to do."""
        file = self.folder / "journal.jsonl"
        entries = map(json.loads, file.read_text().split("\n")[:-1]) if file.exists() else []
        return [entry for entry in entries if event in (None, entry["event"])]

    def post(self, path, body):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.http_port, timeout=300)
        ) as connection:
            connection.request("POST", path, json.dumps(body).encode())
            response = connection.getresponse()
            return response.status, response.read().decode()

    def infer(self, model, *, id=None, parameters=None, **inputs):
        status, text = self.post(f"/v2/models/{model}/infer", infer_body(id, parameters, **inputs))
        reply = json.loads(text)
        outputs = {
            o["name"]: [parse_output(o["name"], row) for row in o["data"]] for o in reply.get("outputs", ())
        }
        return Result(status, outputs, reply.get("error", ""))

    def ask(self, query, **inputs):
        return self.infer("rag_pipeline", query=query, **inputs)

    def search(self, query, **inputs):
        return self.infer("rag_search", query=query, **inputs)

    def stream(self, query, **inputs):
        """The messages of /generate_stream, as they arrive."""
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.http_port, timeout=300)
        ) as connection:
            body = json.dumps({"query": query, **inputs}).encode()
            connection.request("POST", "/v2/models/rag_stream/generate_stream", body)
            for line in connection.getresponse():
                if line.strip():
                    message = json.loads(line.removeprefix(b"data: "))
                    wanted = message.keys() & {"sources", "response", "details", "error"}
                    yield {name: parse_output(name, message[name]) for name in wanted}

    def metric(self, series):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.metrics_port}/metrics") as response:
            lines = response.read().decode().splitlines()
        return next(float(line.rpartition(" ")[2]) for line in lines if line.startswith(series))

    def healthy(self):
        with contextlib.suppress(ConnectionError, http.client.HTTPException):
            return self.infer("health", probe="").status == 200
        return False

    def restarts(self):
        """The cause of each restart of Triton so far."""
        return re.findall(r"^Restarting Triton in \S+ s: (.*)", self.log.read_text(), re.MULTILINE)


def infer_body(id=None, parameters=None, **inputs):
    """A list is a value for each row. `stop_words` is one row's list."""
    tensors = []
    for name, value in inputs.items():
        data = value if isinstance(value, list) else [value]
        shape = [1, len(data)] if name == "stop_words" else [len(data), 1]
        tensors.append({"name": name, "shape": shape, "datatype": _TYPES.get(name, "BYTES"), "data": data})
    return {"inputs": tensors, "parameters": parameters or {}, **({"id": id} if id else {})}

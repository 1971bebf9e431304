"""Describes a running deployment's interface as short facts, such as `details.release: string`.

The same code describes the release and today's product, so the two lists can be compared as sets.
"""

import contextlib
import http.client
import json
import re
import subprocess
from pathlib import Path

from tests.compatibility.release import BACKUPS, recorded, run_json
from tests.harness import infer_body

TRITON_ROUTES = ["rag_pipeline", "rag_stream", "rag_search", "rag_embed", "llm_text", "rag_cancel", "health"]
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "list", dict: "object"}
# Dashboards and alerts select on the values of these labels.
_FIXED_LABELS = ("route", "finish_reason", "step", "stage", "cause")


def observe_interface(server, python):
    """`offers` may only grow from one release to the next, and each list in `requires` may only shrink."""
    script = Path(__file__).with_name("declarations.py")
    interface = json.loads(subprocess.run([python, script], stdout=subprocess.PIPE, check=True).stdout)
    observed = {
        "tensors": _tensor_facts(server, interface["requires"]),
        "triton_replies": _triton_reply_facts(server),
        "gateway": _gateway_facts(server),
        "command_output": _command_output_facts(server),
    }
    interface["offers"] |= {part: sorted(set(facts)) for part, facts in observed.items()}
    return interface


def observe_metrics(server):
    text = request(server, "/metrics", port=server.metrics_port).text
    facts = {f"{name} is a {kind}" for name, kind in re.findall(r"^# TYPE (rag_\w+) (\w+)", text, re.M)}
    for name, labels in re.findall(r"^(rag_\w+)\{(.*)\}", text, re.M):
        for label, value in re.findall(r'(\w+)="([^"]*)"', labels):
            facts.add(f"{name}{{{label}={value}}}" if label in _FIXED_LABELS else f"{name}{{{label}}}")
    return sorted(facts)


def request(server, path, body=None, key=None, port=None):
    """Calls the gateway, unless `port` is given. The response's body is in its `text`."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    address = ("127.0.0.1", port or server.gateway_port)
    with contextlib.closing(http.client.HTTPConnection(*address, timeout=300)) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body).encode(), headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def shape_facts(path, value):
    """Every key and type in a JSON value. A null says only that its key exists."""
    yield path
    if value is not None:
        yield f"{path}: {_JSON_TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, child in value.items():
            yield from shape_facts(f"{path}.{key}", child)
    elif isinstance(value, list):
        for child in value:
            yield from shape_facts(f"{path}[]", child)


def _tensor_facts(server, requires):
    for route in TRITON_ROUTES:
        config = json.loads(request(server, f"/v2/models/{route}/config", port=server.http_port).text)
        yield f"{route} takes up to {config['max_batch_size']} rows"
        for side in ("input", "output"):
            for tensor in config[side]:
                yield f"{route} {side} {tensor['name']} {tensor['data_type']} {tensor['dims']}"
        requires[route] = [tensor["name"] for tensor in config["input"] if not tensor["optional"]]


def _triton_reply_facts(server):
    replies = {
        "rag_pipeline": server.ask(BACKUPS, collection="staff"),
        "rag_search": server.search(BACKUPS, collection="staff"),
        "rag_embed": server.infer("rag_embed", query=BACKUPS),
        "llm_text": server.infer("llm_text", text_input=BACKUPS),
        "rag_cancel": server.infer("rag_cancel", request_id="nobody"),
        "health": server.infer("health", probe=""),
    }
    for route, reply in replies.items():
        yield from shape_facts(route, {name: reply[name] for name in reply.rows})
    yield from shape_facts("rag_stream", list(server.stream(BACKUPS, collection="staff")))
    yield f"bad input: {server.ask(BACKUPS, collection='staff', max_tokens=-1).status}"


def _gateway_facts(server):
    secrets = recorded(server.folder, "secrets")
    key, common = (
        secrets["everyone"],
        {"filter": {"team": "storage"}, "max_passages": 2, "timeout_ms": 200_000},
    )
    search = {"query": BACKUPS, "collection": "staff", **common}
    chat = {"model": "staff", "messages": [{"role": "user", "content": BACKUPS}], **common}
    sampling = {
        "max_tokens": 30,
        "temperature": 0.5,
        "top_p": 0.9,
        "seed": 1,
        "stop": ["never"],
        "priority": 3,
    }
    stream = {"stream": True, "stream_options": {"include_usage": True}, "max_completion_tokens": 30}
    infer = "/v2/models/rag_pipeline/infer"
    calls = {
        "chat": ("/v1/chat/completions", chat | sampling | {"user": "someone", "n": 1}, key),
        "chat stream": ("/v1/chat/completions", chat | stream, key),
        "search": ("/v1/search", search, key),
        "embeddings": ("/v1/embeddings", {"model": "staff", "input": [BACKUPS]}, key),
        "models": ("/v1/models", None, key),
        "model": ("/v1/models/staff", None, key),
        "infer": (infer, infer_body("mine", {"priority": 2}, query=BACKUPS, collection="staff"), key),
        "health": ("/health", None, None),
        "page": ("/", None, None),
        "no key": ("/v1/search", search, None),
        "revoked key": ("/v1/search", search, secrets["former"]),
        "bad field": ("/v1/chat/completions", chat | {"max_tokens": -1}, key),
        "unsupported field": ("/v1/chat/completions", chat | {"n": 2}, key),
        "priority too high": ("/v1/chat/completions", chat | {"priority": 1}, key),
        "unknown model": ("/v1/models/missing", None, key),
        "unknown route": ("/v1/missing", None, key),
        "bad infer": (infer, infer_body(query=BACKUPS, collection="staff", max_tokens=-1), key),
    }
    for name, arguments in calls.items():
        response = request(server, *arguments)
        yield f"{name} has status {response.status} and type {response.headers.get_content_type()}"
        for header in ("X-Request-Id", "WWW-Authenticate"):
            if response.getheader(header):
                yield f"{name} has header {header}"
        for message in _json_messages(response):
            yield from shape_facts(name, message)
            if isinstance(error := message.get("error"), dict):
                yield f"{name} has code {error['code']} and type {error['type']}"


def _json_messages(response):
    if response.headers.get_content_type() == "application/json":
        return [json.loads(response.text)]
    return map(json.loads, re.findall(r"^data: (\{.*)", response.text, re.M))


def _command_output_facts(server):
    """`bench` is left out, because it takes minutes."""
    notes, questions = server.folder / "notes", server.folder / "questions.csv"
    notes.mkdir()
    for name, text in {"a.txt": "Tea is free.", "b.txt": "Lunch is at noon.", "blank.txt": " "}.items():
        (notes / name).write_text(text)
    questions.write_text(f"question,answer,document\n{BACKUPS},35 days,backups.md\nWho rules Peru?,,\n")
    outputs = {"index": run_json(server, "index", notes, "--collection", "notes")}
    (notes / "a.txt").write_text("Tea costs a coin.")
    server.run("index", "--collection", "notes")
    commands = {
        "releases": ["--collection", "notes"],
        "rollback": ["--collection", "notes"],
        "purge": ["b.txt", "--collection", "notes"],
        "extract": ["documents/backups.md"],
        "ask": [BACKUPS, "--collection", "staff"],
        "search": [BACKUPS, "--collection", "staff"],
        "keys create": ["new", "--collection", "notes", "--group", "g", "--rate-limit", "5"],
        "keys revoke": ["new"],
        "keys list": [],
        "build": ["--dry-run"],
        "eval": [questions, "--collection", "staff", "--generate", "2"],
    }
    outputs |= {name: run_json(server, *name.split(), *flags) for name, flags in commands.items()}
    # The keys of this object are the ids of releases.
    outputs["purge"]["replaced"] = dict.fromkeys(["ID"], *list(outputs["purge"]["replaced"].values())[:1])
    # It fails, since the server holds the ports, but it still prints its report.
    outputs["doctor"] = json.loads(server.run("doctor", "--json", check=False).stdout)
    for name, output in outputs.items():
        yield from shape_facts(name, output)

"""Plain HTTP calls to a gateway."""

import contextlib
import http.client
import json
from dataclasses import dataclass

import openai

from tests.doubles.scripted_engine import script

BACKUPS = "How long are nightly backups kept?"
CHAT, SEARCH, INFER = "/v1/chat/completions", "/v1/search", "/v2/models/rag_pipeline/infer"
MCP, MCP_HEADERS = (
    "/mcp",
    {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"},
)
SLOTS, QUEUE_SIZE = 2, 4
# Far longer than any test waits, so only a cancellation ends it.
ENDLESS = script(say="word " * 200, seconds=200)
HOSTILE = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>'


def chat(question=BACKUPS, **fields):
    return {"messages": [{"role": "user", "content": question}], **fields}


def tool_call(name, **arguments):
    return {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }


def audit_entries(server, request_id):
    entries = map(json.loads, (server.folder / "audit.jsonl").read_text().splitlines())
    return [entry for entry in entries if entry["request_id"] == request_id]


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


@dataclass
class Front:
    port: int
    key: str | None = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def openai(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=self.key or "none", max_retries=0)

    @contextlib.contextmanager
    def sending(self, path, body=None, headers=(), method=None):
        """Leaving the block hangs up."""
        headers = {**({"Authorization": f"Bearer {self.key}"} if self.key else {}), **dict(headers)}
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, content, headers)
            yield connection

    def send(self, path, body=None, headers=(), method=None):
        with self.sending(path, body, headers, method) as connection:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

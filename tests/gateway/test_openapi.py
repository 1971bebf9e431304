"""`/openapi.json` says what the gateway does."""

import json
import re

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from tests.gateway.front import BACKUPS, CHAT, INFER, MCP, MCP_HEADERS, SEARCH, Front, chat, tool_call
from tests.harness import infer_body
from triton_rag.gateway.auth.discovery import METADATA_PATH

PARAMETERS = {"name": "staff", "collection": "described", "id": "notes/a.md"}
COLLECTION = "/v1/collections/{collection}"
DOCUMENTS, DOCUMENT = f"{COLLECTION}/documents", f"{COLLECTION}/documents/{{id}}"
FORM = b'--x\r\nContent-Disposition: form-data; name="file"; filename="b.md"\r\n\r\nTea is free.\r\n--x--\r\n'


@pytest.fixture
def document(server):
    return Front(server.gateway_port).send("/openapi.json").json


def operations(document):
    return {
        (method, path): each
        for path, methods in document["paths"].items()
        for method, each in methods.items()
    }


def check_body(document, content, media_type, body):
    """The body must fit its declared schema, and have no field that the schema does not name."""
    if schema := content[media_type.partition(";")[0]].get("schema"):
        Draft202012Validator(schema | {"components": document["components"]}).validate(
            value := json.loads(body)
        )
        if reference := schema.get("$ref"):
            assert (
                value.keys()
                <= document["components"]["schemas"][reference.split("/")[-1]]["properties"].keys()
            )


def test_the_document_is_valid_openapi(document):
    validate(document)


def test_every_route_takes_and_gives_what_it_declares(document, with_key):
    front, untried = with_key(write=True), operations(document)

    def call(method, path, body=None, query="", status=200, headers=MCP_HEADERS):
        operation = operations(document)[method, path]
        if body is not None:
            sent = json.dumps(body) if isinstance(body, dict) else body
            check_body(document, operation["requestBody"]["content"], headers["Content-Type"], sent)
        assert set(re.findall(r"(\w+)=", query)) <= {each["name"] for each in operation["parameters"]}
        reply = front.send(path.format(**PARAMETERS) + query, body, headers, method.upper())
        assert reply.status == status, reply.text
        declared = operation["responses"][str(status) if status < 400 else "default"]
        check_body(document, declared["content"], reply.headers["Content-Type"], reply.text)
        untried.pop((method, path), None)
        return reply

    answer = call("post", CHAT, chat(explain=True, filter={}, response_format={"type": "text"})).json
    call("post", CHAT, chat(stream=True))
    call("post", CHAT, chat(model="triton-rag/llm"))
    call("post", CHAT, chat(filter={"team": "nobody"}, response_format={"type": "json_object"}))
    call("post", CHAT, chat(model="nowhere"), status=404)
    for stream in (False, True):
        call("post", "/v1/responses", {"input": BACKUPS, "stream": stream})
    call("get", METADATA_PATH, status=404)
    call("post", "/v1/feedback", {"request_id": answer["id"], "rating": "up"})
    call("post", SEARCH, {"query": BACKUPS, "collections": ["default", "staff"], "priority": 3})
    for encoding in ("float", "base64"):
        call("post", "/v1/embeddings", {"input": ["a"], "encoding_format": encoding})
    call("post", INFER, infer_body(query=BACKUPS))
    call("post", INFER, infer_body(query=""), status=400)
    call("post", MCP, tool_call("search", query=BACKUPS))
    call(
        "put",
        DOCUMENT,
        b"Coffee is free.",
        "?metadata=%7B%7D",
        headers={"Content-Type": "application/octet-stream"},
    )
    call("post", DOCUMENTS, FORM, headers={"Content-Type": "multipart/form-data; boundary=x"})
    for path in (
        "/v1/models",
        "/v1/models/{name}",
        "/v1/me",
        "/v1/collections",
        COLLECTION,
        DOCUMENTS,
        DOCUMENT,
    ):
        call("get", path)
    call("get", DOCUMENT, query="?format=text")
    for method, path in (
        ("delete", DOCUMENT),
        ("delete", COLLECTION),
        ("get", "/health"),
        ("get", "/openapi.json"),
    ):
        call(method, path)
    assert not untried.keys()


def test_exactly_the_routes_that_declare_a_key_need_one(server, document):
    for (method, path), operation in operations(document).items():
        reply = Front(server.gateway_port).send(path.format(**PARAMETERS), method=method.upper())
        assert reply.status == (401 if operation["security"] else 404 if path == METADATA_PATH else 200)

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import tritonclient.grpc

from tests.serving.test_routes import BACKUPS, text_input


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"query": ""}, "query is empty"),
        ({"query": " \n\t"}, "query is empty"),
        ({"query": "x" * 4001}, "query is too long; the limit is 4000"),
        ({"query": "x" * 5_000_000}, "query is too long"),
        ({"max_tokens": 0}, "max_tokens must be from 1 to 2048"),
        ({"max_tokens": 2049}, "max_tokens must be from 1 to 2048"),
        ({"max_passages": -1}, "max_passages must be from 1"),
        ({"timeout_ms": 0}, "timeout_ms must be from 1"),
        ({"temperature": -0.1}, "temperature must be from 0 to 2"),
        ({"temperature": float("nan")}, "temperature must be from 0 to 2"),
        ({"top_p": 0.0}, "top_p must be above 0"),
        ({"stop_words": ["a"] * 17}, "stop_words has 17 entries"),
        ({"stop_words": ["a" * 201]}, "stop_words is too long"),
        ({"history": "hello"}, "history must be JSON"),
        ({"history": '[{"role": "robot", "content": "x"}]'}, "robot"),
        ({"history": json.dumps([{"role": "user", "content": "x"}] * 201)}, "history has 201 messages"),
        ({"history": " " * 100_001}, "history is too long"),
        ({"filter": "[1]"}, "filter must be JSON"),
        ({"filter": '{"a": ' + "[" * 15_000}, "filter must be JSON"),
        ({"filter": '{"year": {"near": 3}}'}, "a range takes"),
        ({"groups": '"hr"'}, "groups must be JSON"),
        ({"collection": "nowhere"}, "nowhere"),
        ({"collection": "../default"}, "../default"),
        ({"query": "漢" * 3000}, "over the model's context"),
        ({"query": [BACKUPS, "", BACKUPS]}, "row 1: query is empty"),
        ({"query": [BACKUPS] * 2, "collection": ["default", "nowhere"]}, "row 1: "),
        ({"query": [BACKUPS] * 33}, "32"),
        ({"parameters": {"max_token": 5}}, "unknown key 'max_token'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(server, inputs, cause):
    result = server.infer("rag_pipeline", **{"query": BACKUPS, **inputs})

    assert result.status == 400
    assert cause in result.error
    assert server.journal() == []


def test_invalid_utf8_is_refused(server):
    client = tritonclient.grpc.InferenceServerClient(f"127.0.0.1:{server.grpc_port}")
    with client, pytest.raises(tritonclient.grpc.InferenceServerException, match="query is not valid UTF-8"):
        client.infer("rag_pipeline", [text_input(tritonclient.grpc, "query", b"caf\xe9")])


@pytest.mark.parametrize(("key", "cause"), [("priority", "ignores priority"), ("max_token", "unknown key")])
def test_generate_refuses_keys_that_triton_would_ignore(server, key, cause):
    status, text = server.post("/v2/models/rag_pipeline/generate", {"query": BACKUPS, key: 1})

    assert status == 400
    assert cause in text
    assert cause in next(server.stream(BACKUPS, **{key: 1}))["error"]


def test_a_bad_request_fails_alone_among_good_ones(server):
    collections = ["nowhere" if number % 3 == 0 else "default" for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        searches = list(pool.map(lambda name: server.search(BACKUPS, collection=name), collections))
        answers = list(pool.map(lambda n: server.ask(f"Question {n}", collection=collections[n]), range(6)))

    expected = [400 if name == "nowhere" else 200 for name in collections]
    assert [result.status for result in searches] == [result.status for result in answers] == expected
    assert [answers[n]["response"] for n in (1, 2, 4, 5)] == [f"Question {n}" for n in (1, 2, 4, 5)]


@pytest.mark.parametrize("step", ["admit", "query_encoder", "reranker", "prompt_builder"])
def test_a_step_called_directly_says_so(server, step):
    assert "call rag_pipeline instead" in server.infer(step, request="hello").error

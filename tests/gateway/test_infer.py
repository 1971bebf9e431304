"""Triton's own protocol, through the gateway."""

import json

import numpy as np
import pytest
import tritonclient.http as triton

from tests.doubles.scripted_engine import script
from tests.gateway.front import BACKUPS, ENDLESS, INFER
from tests.harness import infer_body, wait_for
from triton_rag import paths


def tensor(name, datatype, rows, binary):
    array = np.array(rows, triton.triton_to_np_dtype(datatype))
    return triton.InferInput(name, list(array.shape), datatype).set_data_from_numpy(array, binary)


@pytest.mark.parametrize("binary", [True, False])
def test_tritonclient_gets_what_triton_gives(server, front, binary):
    inputs = [
        tensor("query", "BYTES", [[BACKUPS], ["When is lunch? Ünïcode 😀"]], binary),
        tensor("collection", "BYTES", [[""], ["staff"]], binary),
        tensor("max_tokens", "INT32", [[3], [50]], binary),
        tensor("top_p", "FP32", [[0.5], [1]], binary),
        tensor("seed", "UINT64", [[2**63], [1]], binary),
        tensor("stop_words", "BYTES", [["x", "y"], ["Ü", ""]], binary),
    ]
    outputs = [triton.InferRequestedOutput("response", False), triton.InferRequestedOutput("sources", True)]
    options = {"outputs": None if binary else outputs, "request_id": "mine", "priority": 3, "timeout": 10**7}
    results = []
    for port in (front.port, server.http_port):
        with triton.InferenceServerClient(f"127.0.0.1:{port}") as client:
            headers = {"Authorization": f"Bearer {front.key}"}
            results.append(client.infer("rag_pipeline", inputs, headers=headers, **options))

    ours, theirs = results
    assert ours.get_response()["id"] == "mine"
    assert (ours.as_numpy("details") is not None) == binary
    assert ours.as_numpy("response").tolist() == theirs.as_numpy("response").tolist()
    assert [json.loads(row[0])[0]["doc_id"] for row in ours.as_numpy("sources")] == ["backups.md", "lunch.md"]


def test_tritonclient_reads_our_errors(front):
    with triton.InferenceServerClient(f"127.0.0.1:{front.port}") as client:
        with pytest.raises(triton.InferenceServerException, match="needs a key") as refused:
            client.infer("rag_pipeline", [tensor("query", "BYTES", [[BACKUPS]], True)])
        assert refused.value.status() == "401"


QUERY = {"name": "query", "shape": [1, 1], "datatype": "BYTES", "data": [BACKUPS]}


@pytest.mark.parametrize(
    "inputs",
    [
        [],
        [QUERY, QUERY],
        [QUERY | {"shape": [2, 1]}],
        [QUERY | {"data": [7]}],
        [QUERY | {"data": [None]}],
        [QUERY | {"datatype": "INT32", "data": [7]}],
        [QUERY | {"parameters": {"shared_memory_region": "r"}}],
        [QUERY | {"parameters": {"binary_data_size": 9}}],
        [QUERY, QUERY | {"name": "colection"}],
        [QUERY, QUERY | {"name": "collection", "shape": [1, 2], "data": ["default", "staff"]}],
        [QUERY, QUERY | {"name": "timeout_ms", "datatype": "INT32", "data": ["soon"]}],
    ],
)
def test_malformed_tensors_are_refused(front, inputs):
    reply = front.send(INFER, {"inputs": inputs})
    assert reply.status == 400 and isinstance(reply.json["error"], str)


def test_only_that_route_is_passed_through(front):
    others = {each.name for each in paths.bundled("model_repository").iterdir()} - {"rag_pipeline"}
    for path in (*(f"{name}/infer" for name in others), "rag_pipeline/generate"):
        assert front.send(f"/v2/models/{path}", infer_body(query=BACKUPS)).status == 404


def test_a_key_cannot_cancel_anothers_request_by_choosing_its_id(server, with_key):
    owner, other = with_key(), with_key()
    messages = [{"role": "user", "content": script(say="one two three four", seconds=1.5)}]
    stream = owner.openai().chat.completions.create(model="default", messages=messages, stream=True)
    stolen = next(stream).id

    with other.sending(INFER, infer_body(id=stolen, query=ENDLESS), {"X-Request-Id": stolen}):
        wait_for(lambda: len(server.journal("start")) == 2)

    assert list(stream)[-1].details["finish_reason"] == "stop"

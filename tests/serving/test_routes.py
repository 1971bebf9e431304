"""The routes' tensors, through each client."""

import json
import queue

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http

from tests.doubles.scripted_engine import script
from tests.harness import SAMPLE, wait_for

BACKUPS = "How long are nightly backups kept?"


def text_input(client_module, name, *rows):
    tensor = client_module.InferInput(name, [len(rows), 1], "BYTES")
    return tensor.set_data_from_numpy(np.array([[row] for row in rows], dtype=object))


def test_a_query_alone_gives_response_sources_and_details(server):
    result = server.ask(script(say="Nightly backups are kept for 35 days [1]."), id="mine")

    assert result["response"] == "Nightly backups are kept for 35 days [1]."
    best = result["sources"][0]
    assert best.keys() >= {"n", "doc_id", "title", "text", "start", "end", "page", "score", "metadata"}
    assert (best["n"], best["doc_id"]) == (1, "backups.md")
    extracted = server.run("extract", SAMPLE / "backups.md").stdout
    assert extracted[best["start"] : best["end"]] == best["text"]
    details = result["details"]
    assert (details["request_id"], details["finish_reason"]) == ("mine", "stop")
    assert details["release"] and details["prompt_tokens"] > details["completion_tokens"] > 0
    assert details["citations"][0]["sources"] == [1]
    assert details["timings_ms"].keys() >= {"admit", "query_encoder", "retriever", "reranker", "llm", "total"}


def test_sources_are_exactly_the_passages_in_the_prompt(server):
    used = [source["text"] for source in server.ask(BACKUPS)["sources"]]
    prompt = server.journal("start")[0]["prompt"]

    assert all(text in prompt for text in used)
    others = [found["text"] for found in server.search(BACKUPS)["sources"]]
    assert all(any(text in each for each in used) for text in others if text in prompt)
    assert any(text not in prompt for text in others)


def test_generate_takes_plain_json(server):
    body = {
        "query": script(say="One. Two. Three."),
        "stop_words": ["Two", "x"],
        "temperature": 0.5,
        "id": "g",
    }
    status, text = server.post("/v2/models/rag_pipeline/generate", body)

    reply = json.loads(text)
    assert (status, reply["response"]) == (200, "One.")
    assert json.loads(reply["details"])["request_id"] == "g"
    assert json.loads(reply["sources"])[0]["doc_id"] == "backups.md"


@pytest.mark.parametrize("module", [tritonclient.http, tritonclient.grpc], ids=["http", "grpc"])
def test_tritonclient_gets_an_answer_for_each_row(server, module):
    port = server.http_port if module is tritonclient.http else server.grpc_port
    questions = [BACKUPS, "What does ERR-4012 mean? Ünïcode 😀", "When are deployments frozen?"]
    with module.InferenceServerClient(f"127.0.0.1:{port}") as client:
        result = client.infer("rag_pipeline", [text_input(module, "query", *questions)], priority=1)

    assert result.as_numpy("response").shape == (3, 1)
    assert [row[0].decode() for row in result.as_numpy("response")] == questions
    best = [json.loads(row[0])[0]["doc_id"] for row in result.as_numpy("sources")]
    assert best == ["backups.md", "ERR-4012", "deployments.txt"]


def test_search_filters_and_does_not_generate(server):
    assert len(server.search(BACKUPS, max_passages=3)["sources"]) == 3
    filtered = server.search(BACKUPS, filter='{"team": "storage"}')
    assert [source["doc_id"] for source in filtered["sources"]] == ["ERR-5007"]
    assert server.journal() == []


def test_nothing_retrieved_is_no_answer_without_the_engine(server):
    result = server.ask(BACKUPS, filter='{"team": "nobody"}')
    streamed = list(server.stream(BACKUPS, filter='{"team": "nobody"}'))

    assert (result["details"]["finish_reason"], result["sources"]) == ("no_answer", [])
    assert streamed[:2] == [{"sources": []}, {"response": result["response"]}]
    assert streamed[2]["details"]["finish_reason"] == "no_answer"
    assert server.journal() == []


def test_llm_text_skips_retrieval(server):
    result = server.infer("llm_text", text_input="Say this back to me please", max_tokens=3)

    assert (result["text_output"], result["details"]["finish_reason"]) == ("Say this back", "length")
    assert "Sources" not in server.journal("start")[0]["prompt"]


def test_history_reaches_retrieval_and_the_prompt(server):
    history = [
        {"role": "system", "content": "Be polite."},
        {"role": "user", "content": "What does ERR-5007 mean?"},
        {"role": "assistant", "content": "A storage volume is full."},
    ]
    result = server.ask(["and how large can it get?", BACKUPS], history=[json.dumps(history), ""])

    assert [sources[0]["doc_id"] for sources in result.rows["sources"]] == ["ERR-5007", "backups.md"]
    assert all(turn["content"] in server.journal("start")[0]["prompt"] for turn in history)


@pytest.mark.parametrize("per_step", [1, 3])
def test_a_stream_gives_sources_then_text_then_details(server, per_step):
    query = script(say="备份保留三十五天 👩‍👩‍👧 done", per_step=per_step, seconds=0.3)
    first, *middle, last = server.stream(query)

    whole = server.ask(query)
    assert first == {"sources": whole["sources"]}
    assert all(message.keys() == {"response"} for message in middle)
    assert (
        "".join(message["response"] for message in middle)
        == whole["response"]
        == "备份保留三十五天 👩‍👩‍👧 done"
    )
    assert last["details"]["completion_tokens"] == whole["details"]["completion_tokens"]


def test_a_stop_word_across_tokens_stops_the_engine_and_is_never_streamed(server):
    query = script(say="Thirty-five days. THE END" + " and more" * 100, seconds=20)
    *messages, last = server.stream(query, stop_words=["THE END"])

    assert "".join(message.get("response", "") for message in messages) == "Thirty-five days."
    assert last["details"]["finish_reason"] == "stop"
    assert last["details"]["completion_tokens"] < 12
    assert len(wait_for(lambda: server.journal("end"))) == 1


def test_grpc_streams(server):
    results = queue.Queue()
    with tritonclient.grpc.InferenceServerClient(f"127.0.0.1:{server.grpc_port}") as client:
        client.start_stream(lambda result, error: results.put(error or result))
        client.async_stream_infer(
            "rag_stream", [text_input(tritonclient.grpc, "query", script(say="Five weeks."))]
        )
        messages = []
        while not messages or "details" not in messages[-1]:
            result = results.get(timeout=60)
            messages.append(
                {out.name: result.as_numpy(out.name).item() for out in result.get_response().outputs}
            )

    assert messages[0].keys() == {"sources"}
    assert b"".join(message["response"] for message in messages[1:-1]) == b"Five weeks."


@pytest.mark.parametrize(
    "path",
    [
        "repository/index",
        "repository/models/llm/unload",
        "systemsharedmemory/unregister",
        "logging",
        "trace/setting",
    ],
)
def test_administrative_apis_are_off(server, path):
    assert server.post(f"/v2/{path}", {})[0] == 403


def test_grpc_administrative_apis_are_off(server):
    with tritonclient.grpc.InferenceServerClient(f"127.0.0.1:{server.grpc_port}") as client:
        for call in (
            client.get_model_repository_index,
            client.get_log_settings,
            client.get_system_shared_memory_status,
        ):
            with pytest.raises(tritonclient.grpc.InferenceServerException, match="restricted"):
                call()


def test_it_listens_on_loopback_only(server):
    listening = [c.laddr for p in server.processes() for c in p.net_connections() if c.status == "LISTEN"]
    assert {address.ip.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}


def test_questions_and_documents_are_not_logged(server):
    assert server.ask("Is the password swordfish?").status == 200
    assert server.ask(script("Is it swordfish?", fault="raise")).status == 500
    assert server.ask("swordfish", max_tokens=0).status == 400

    assert "swordfish" not in server.log.read_text()
    assert "35 days" not in server.log.read_text()


def test_serving_does_not_load_torch(server):
    loaded = [region.path for process in server.processes() for region in process.memory_maps()]
    assert any("faiss" in path for path in loaded)
    assert not any("libtorch" in path for path in loaded)

"""What surrounds an answer on the real server: a collection's settings, refusals, rewrites and `explain`."""

import json

import pytest

from tests.harness import SAMPLE, Deployment, scripted_llm
from triton_rag import Client


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    own = {
        "context": {"max_tokens": 40, "no_answer_text": "Ask the help desk.", "partial_text": "(In part.)"},
        "url_template": "https://example.com/{doc_id}",
    }
    settings = {
        "llm": scripted_llm(folder),
        "retrieval": {"rewrite": True},
        "collections": {"tight": own},
        "gateway": {"audit_log": "./audit.jsonl"},
    }
    with Deployment(folder, settings) as started:
        started.run("index", SAMPLE)
        started.run("index", SAMPLE, "--collection", "tight")
        yield started.start()


@pytest.fixture
def client(deployment):
    with Client(f"http://127.0.0.1:{deployment.gateway_port}") as opened:
        yield opened


def test_a_partial_summary_says_so_streamed_or_not(client):
    question = "Summarize the on-call policy"
    whole, part = client.ask(question), client.ask(question, collection="tight")
    streamed = "".join(chunk.response for chunk in client.stream(question, collection="tight"))

    assert (whole.response, whole.details.confidence, whole.sources[0].url) == (question, "high", None)
    assert part.response == streamed == f"{question}\n\n(In part.)"
    assert part.sources[0].url == "https://example.com/on-call.md"


def test_a_refusal_names_documents_and_they_are_audited(deployment, client):
    answer = client.ask("What is the capital of Peru?", collection="tight")
    entry = json.loads((deployment.folder / "audit.jsonl").read_text().splitlines()[-1])

    assert (answer.response, answer.sources, answer.details.finish_reason) == (
        "Ask the help desk.",
        [],
        "no_answer",
    )
    assert entry["documents"] == [each["doc_id"] for each in answer.details.closest] != []


def test_explain_shows_the_prompt_that_the_engine_got(deployment, client):
    answer = client.ask("How long are nightly backups kept?", explain=True)
    explanation = answer.details.explain

    assert explanation["prompt"] == deployment.journal("start")[-1]["prompt"]
    assert {c["doc_id"] for c in explanation["candidates"] if c["sent"]} == {s.doc_id for s in answer.sources}
    assert client.ask("How long are nightly backups kept?").details.explain is None
    assert "*" in deployment.run("ask", "How long are nightly backups kept?", "--explain").stderr


def test_the_llms_rewrite_is_searched_too(client):
    answer = client.ask('zzz <<{"say": "How long does an on-call shift last?"}>>', explain=True)
    assert answer.details.explain["searched_for"][1:] == ["How long does an on-call shift last?"]
    assert answer.sources[0].doc_id == "on-call.md"


def test_a_greeting_is_answered_without_sources(client):
    answer = client.ask("hi")
    assert (answer.response, answer.sources, answer.details.finish_reason) == ("hi", [], "stop")

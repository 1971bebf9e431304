"""The checks on the real server, with the real checker and an LLM that says what it is told to."""

import asyncio
import json

import mcp
import pytest

from tests.doubles.scripted_engine import script
from tests.harness import SAMPLE, Deployment, scripted_llm, wait_for
from triton_rag import Client

SURE, UNSURE, NO = ({"Yes": odds, "No": round(1 - odds, 3)} for odds in (0.99, 0.35, 0.001))
RIGHT, WRONG = "Nightly backups are kept for 35 days.", "Each tape is flown to Svalbard."
REFUSAL = "I could not find the answer in the documents."


def says(text, odds=SURE, **directions):
    """The script is part of the question, and an answer may repeat that. So its letters are escaped."""
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in text)
    return script(say="@", odds=odds, **directions).replace("@", escaped)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checks")
    settings = {
        "llm": scripted_llm(folder, options={"judges": True}),
        "checks": {"coverage": True, "support": True},
        "question_log": {"enabled": True},
    }
    with Deployment(folder, settings) as deployment:
        deployment.run("index", SAMPLE)
        yield deployment.start()


@pytest.mark.parametrize(
    ("text", "odds", "response", "verdict"),
    [
        (RIGHT, SURE, RIGHT, "supported"),
        (f"{RIGHT} {WRONG}", SURE, f"{RIGHT} {WRONG}", "partly_unsupported"),
        (WRONG, UNSURE, REFUSAL, "unsupported"),
        (RIGHT, NO, REFUSAL, "uncovered"),
        ("The sources do not say [1].", UNSURE, REFUSAL, "declined"),
        ("The sources do not say [1].", SURE, "The sources do not say [1].", "declined"),
    ],
)
def test_a_stream_says_the_same_as_the_whole_answer(server, text, odds, response, verdict):
    whole, (first, *pieces, last) = server.ask(says(text, odds)), server.stream(says(text, odds))
    details, answered = whole["details"], verdict.endswith("supported") and response != REFUSAL

    assert whole["response"] == "".join(piece["response"] for piece in pieces) == response
    assert whole["sources"] == first["sources"] and bool(whole["sources"]) == (response != REFUSAL)
    for key in ("finish_reason", "confidence", "checks", "citations", "unsupported", "closest"):
        assert details.get(key) == last["details"].get(key), key
    assert (details["checks"]["verdict"], details["confidence"] == "high") == (
        verdict,
        verdict == "supported",
    )
    assert (
        (details["finish_reason"] == "stop")
        == bool(details["citations"])
        == answered
        != ("closest" in details)
    )
    assert [response[a:b] for a, b in details["unsupported"]] == [WRONG] * (verdict == "partly_unsupported")
    assert server.metric(f'rag_verdicts_total{{verdict="{verdict}",worker="llm_stream') >= 1


def test_only_a_stream_in_doubt_waits(server):
    counts = [len(list(server.stream(says(RIGHT, odds, seconds=0.3)))) for odds in (SURE, UNSURE)]
    assert counts[0] > counts[1] == 3


def test_an_uncovered_question_costs_no_answer(server):
    before = len(server.journal("start"))
    assert server.ask(says(RIGHT, NO), effort="fast")["details"]["completion_tokens"] == 0
    assert len(server.journal("start")) == before


def test_structured_answers_go_by_the_same_checks(server):
    schema = json.dumps({"type": "object"})
    good, bad = (server.ask(says(f'{{"days": {days}}}', UNSURE), json_schema=schema) for days in (35, 4711))
    assert (json.loads(good["response"]), good["details"]["unsupported"]) == ({"days": 35}, [])
    assert (bad["details"]["finish_reason"], bad["sources"]) == ("no_answer", [])


def test_what_needs_no_sources_is_not_checked(server):
    assert server.ask("thanks")["details"]["finish_reason"] == "stop"
    assert server.infer("llm_text", text_input=script(say=WRONG))["text_output"] == WRONG


def test_mcp_quotes_what_is_unsupported(server):
    async def ask():
        async with mcp.Client(f"http://127.0.0.1:{server.gateway_port}/mcp") as client:
            return await client.call_tool("ask", {"query": says(f"{RIGHT} {WRONG}")})

    assert json.loads(asyncio.run(ask()).content[0].text)["unsupported"] == [WRONG]


def test_ask_and_the_log_show_what_is_unsupported_and_what_is_lacking(server):
    assert f"! {WRONG}" in server.run("ask", says(f"{RIGHT} {WRONG}")).stderr
    with Client(f"http://127.0.0.1:{server.gateway_port}") as client:
        marked = client.ask(says(f"{RIGHT} {WRONG}")).details.request_id
        for question in ("What is the capital of Peru?", "Which city is Peru's capital?", "Who wrote Emma?"):
            last = client.ask(question).details.request_id
    wait_for(lambda: server.run("questions", last, check=False).returncode == 0)

    [entry] = json.loads(server.run("questions", marked, "--json").stdout)
    assert (entry["unsupported"], entry["checks"]["verdict"]) == ([WRONG], "partly_unsupported")
    assert "35 days" in "".join(entry["sources"])
    gaps = json.loads(server.run("questions", "--gaps", "--json").stdout)
    assert [(gap["times_asked"], "Peru" in gap["questions"][0]) for gap in gaps] == [(2, True), (1, False)]

"""Penalties, schemas, thinking and whole chats, on Triton's own routes."""

import json

import pytest

from tests.doubles.scripted_engine import script
from tests.serving.test_routes import BACKUPS

DAYS = json.dumps({"type": "object", "properties": {"days": {"type": "array"}}}, separators=(",", ":"))


def test_penalties_and_top_k_reach_the_engine(server):
    given = {"top_k": 7, "frequency_penalty": 0.5, "presence_penalty": -1.0, "repetition_penalty": 1.25}
    server.ask(BACKUPS, temperature=1.0, **given)
    list(server.stream(BACKUPS, temperature=1.0, **given))

    assert [{name: job[name] for name in given} for job in server.journal("start")] == [given] * 2


def test_a_structured_answer_is_its_json_and_nothing_else(server):
    question = script(say='{"days": [1], "note": "Nightly backups are kept for 35 days."}')
    whole, stream = server.ask(question, json_schema=DAYS), list(server.stream(question, json_schema=DAYS))

    assert json.loads(whole["response"])["days"] == [1]
    assert whole["response"] == "".join(message.get("response", "") for message in stream)
    assert whole["sources"] and whole["details"]["citations"] == stream[-1]["details"]["citations"] == []
    job = server.journal("start")[0]
    assert job["json_schema"] == DAYS and DAYS in job["prompt"]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("[]", "must be JSON like"),
        ('{"properties": {"a": {"type": "text"}}}', "at $.properties.a.type"),
        ('{"$schema": [], "required": 1}', "not a valid JSON Schema"),
        ('{"$ref": "other.json"}', "its own parts"),
        ('{"maxItems": 6000, "items": {"maxLength": 6000}}', "add up to over 10000"),
        ('{"not":' * 40 + "{}" + "}" * 40, "nested over"),
    ],
)
def test_a_bad_schema_is_refused_before_the_engine(server, schema, cause):
    result = server.ask(BACKUPS, json_schema=schema)
    assert (result.status, cause in result.error, server.journal()) == (400, True, [])


def test_thinking_is_in_the_details_and_its_marks_cite_nothing(server):
    question = script(say="<think>Perhaps [2].</think> Kept for 35 days [1].")
    whole, stream = server.ask(question, max_passages=2), list(server.stream(question, max_passages=2))

    assert (
        whole["response"] == "".join(each.get("response", "") for each in stream) == "Kept for 35 days [1]."
    )
    for details in (whole["details"], stream[-1]["details"]):
        assert details["reasoning"] == "Perhaps [2]."
        assert [(each["start"], each["sources"]) for each in details["citations"]] == [(0, [1])]


def test_the_llm_alone_takes_a_whole_chat_and_can_stream(server):
    turns = [("system", "Be dry."), ("user", "One"), ("assistant", "Two")]
    history = json.dumps([{"role": role, "content": text} for role, text in turns])
    body = {"text_input": script(say="Three four", per_step=1, seconds=0.2), "history": history}
    _, events = server.post("/v2/models/llm_text_stream/generate_stream", body)
    *pieces, last = (json.loads(line.removeprefix("data: ")) for line in events.splitlines() if line)

    assert "".join(piece["text_output"] for piece in pieces) == "Three four" and "details" in last
    assert server.infer("llm_text", **body)["text_output"] == "Three four"
    start = "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns)
    assert [job["prompt"].startswith(start) for job in server.journal("start")] == [True, True]


def test_a_search_follows_up_on_its_history(server):
    history = json.dumps([{"role": "user", "content": BACKUPS}, {"role": "assistant", "content": "35 days."}])
    assert server.search("And who tests them?", history=history)["sources"][0]["doc_id"] == "backups.md"


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"top_k": -2}, "top_k must be"),
        ({"frequency_penalty": 2.5}, "from -2 to 2"),
        ({"repetition_penalty": 0.0}, "from 0.1 to 2"),
        ({"collections": json.dumps(["a"] * 17)}, "the limit is 16"),
        ({"collections": '[""]'}, "empty name"),
        ({"collections": '["default"]', "collection": "default"}, "not both"),
    ],
)
def test_an_option_out_of_range_is_refused(server, inputs, cause):
    result = server.ask(BACKUPS, **inputs)
    assert (result.status, cause in result.error) == (400, True), result.error

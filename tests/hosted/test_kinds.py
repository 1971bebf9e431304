"""Each kind of server gets the fields that it knows. OpenAI's refusals are as its users report them."""

import pytest

from tests.doubles.scripted_engine import script
from tests.engines.conformance import SCHEMA
from tests.hosted.asking import ask
from triton_rag.errors import InvalidRequest
from triton_rag.rag.generation.hosted.check import check_llm
from triton_rag.settings.llm import LlmSettings


def openai_model(efforts):
    def unsupported(field):
        return {"message": f"Unsupported value: '{field}' is not supported with this model.", "param": field}

    def refuse(body):
        effort, thinks = body.get("reasoning_effort"), efforts and body.get("reasoning_effort") != "none"
        for field in ("chat_template_kwargs", "max_tokens", *(() if efforts else ["reasoning_effort"])):
            if field in body:
                return {"message": f"Unrecognized request argument supplied: {field}", "param": None}
        if effort and effort not in efforts:
            return unsupported("reasoning_effort")
        if thinks and "temperature" in body:
            return unsupported("temperature")
        if thinks and body["max_completion_tokens"] < 500:
            return {"message": "Could not finish the message because max_tokens was reached."}
        wrapper = body.get("response_format", {}).get("json_schema", {})
        if wrapper.get("strict") and "required" not in wrapper["schema"]:
            return {"message": "Invalid schema for response_format 'answer'", "param": "response_format"}

    return refuse


@pytest.mark.parametrize(
    ("efforts", "temperature"), [([], 0), (["none", "low"], 0), (["minimal", "low"], None), (["low"], None)]
)
def test_each_of_openais_models_answers_with_the_least_thinking_that_it_allows(llm, efforts, temperature):
    llm.refuse, table = openai_model(efforts), llm.settings(server="openai")

    assert check_llm(LlmSettings(**table)).endswith("answers")
    assert ask(table, "Hello", max_tokens=8).text == "OK."
    sent = llm.requests[-1]
    assert (sent.get("reasoning_effort"), sent.get("temperature")) == (next(iter(efforts), None), temperature)


def test_a_schema_is_strict_unless_openai_refuses_that(llm):
    llm.refuse = openai_model(["none"])
    for schema in (SCHEMA, '{"type": "object"}'):
        answer = script(say='{"city": "Lyon", "is_capital": false}')
        ask(llm.settings(server="openai"), answer, json_schema=schema)

    assert [body["response_format"]["json_schema"].get("strict") for body in llm.requests] == [
        True,
        True,
        None,
    ]


def test_a_temperature_out_of_range_is_the_callers_error(llm):
    llm.refuse = lambda body: {"message": "temperature must be at most 1", "param": "temperature"}
    with pytest.raises(InvalidRequest, match="at most 1"):
        ask(llm.settings(), "Hello", temperature=1.5)
    assert len(llm.requests) == 1


def test_trtllm_serve_gets_the_schema_with_no_wrapper(llm):
    ask(llm.settings(server="trtllm-serve"), script(say="1"), json_schema='{"type": "integer"}')
    assert llm.requests[0]["response_format"] == {"type": "json", "schema": {"type": "integer"}}

"""What chat apps send, structured answers, and the LLM alone."""

import json

import openai
import pytest
from pydantic import BaseModel

from tests.doubles.scripted_engine import script
from tests.gateway.front import BACKUPS, CHAT, INFER, SEARCH, audit_entries, chat
from tests.harness import infer_body
from triton_rag.gateway.routes.chat_reply import ChatReply
from triton_rag.gateway.routes.chat_request import read_chat_request
from triton_rag.settings.server import Limits

LLM = "triton-rag/llm"
TOOLS = [{"type": "function", "function": {"name": "get_time", "parameters": {"type": "object"}}}]
NOTHING = {"filter": {"team": "nobody"}}
DAYS = script(say='{"days": 35}', per_step=1)


class Retention(BaseModel):
    days: int


def options(**fields):
    given = read_chat_request(chat(**fields)).options(Limits())
    return {name: value for name, value in given.items() if value is not None}


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": TOOLS},
        {"tools": TOOLS, "tool_choice": "none", "parallel_tool_calls": True},
        {"functions": [TOOLS[0]["function"]], "function_call": "auto"},
        {"frequency_penalty": 0.1, "presence_penalty": -1, "repetition_penalty": 1.1, "top_k": 40},
        {"max_tokens": 10**12, "top_p": 0, "seed": 2**64},
        {"chat_id": "a", "id": "b", "files": [], "filter_ids": [], "top_a": 0, "reasoning_effort": "low"},
    ],
)
def test_what_apps_send_is_answered_from_the_documents(front, fields):
    reply = front.send(CHAT, chat(script(say="35 days."), **fields)).json

    assert reply["choices"][0]["message"] == {"role": "assistant", "content": "35 days.", "refusal": None}
    assert reply["sources"][0]["doc_id"] == "backups.md"


def test_sampling_and_the_schema_reach_the_engine(server, front):
    sampling = {"frequency_penalty": 0.5, "presence_penalty": -1, "top_k": 40}
    front.openai().chat.completions.parse(
        model="default", **chat(DAYS), response_format=Retention, temperature=1, extra_body=sampling
    )

    (job,) = server.journal("start")
    assert {name: job[name] for name in sampling} == sampling
    assert json.loads(job["json_schema"])["required"] == ["days"]


def test_sampling_fields_become_tritons_options():
    assert options(max_tokens=4096) == options(max_completion_tokens=4096) == {"max_tokens": 2048}
    assert options(top_p=0, temperature=1.5) == {"temperature": 0}
    assert options(response_format={"type": "json_object"}) == {"json_schema": {"type": "object"}}


@pytest.mark.parametrize(
    ("fields", "meant"),
    [
        ({"filters": {"team": "storage"}}, "filter"),
        ({"Filter": {"team": "storage"}}, "filter"),
        ({"fitler": {"team": "storage"}}, "filter"),
        ({"group": "hr"}, "groups"),
        ({"collection": "staff"}, "model"),
        ({"User": "ann"}, "user"),
        ({"maxPassages": 1}, "max_passages"),
        ({"extra_body": {"groups": []}}, "groups"),
    ],
)
def test_a_near_miss_of_our_fields_is_refused(front, fields, meant):
    error = front.send(CHAT, chat(**fields)).json["error"]
    assert (error["code"], [error["param"]]) == ("unsupported_parameter", list(fields))
    assert meant in error["message"].partition(";")[2]


def test_a_chat_that_began_with_another_model_goes_on(server, front):
    call = {"id": "1", "type": "function", "function": {"name": "get_time", "arguments": "{}"}}
    picture = [{"type": "text", "text": "When was this taken?"}, {"type": "image_url", "image_url": {}}]
    messages = [
        {"role": "user", "content": picture},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "12:00"},
        {"role": "assistant", "content": "At noon."},
        {"role": "user", "content": BACKUPS},
    ]
    assert front.send(CHAT, {"messages": messages}).status == 200

    prompt = server.journal("start")[0]["prompt"]
    assert "When was this taken?" in prompt and "At noon." in prompt and "12:00" not in prompt


@pytest.mark.parametrize(
    ("exchanges", "answer"), [(150, "Yes."), (50, '備份 "kept"\n' * 400)], ids=["many", "long"]
)
def test_a_chat_past_the_limits_on_history_loses_only_its_oldest_turns(server, front, exchanges, answer):
    earlier = [{"role": "user", "content": "Are they?"}, {"role": "assistant", "content": answer}] * exchanges
    newest = [
        {"role": "user", "content": "Who is on call?"},
        {"role": "assistant", "content": "The primary."},
    ]
    messages = [{"role": "system", "content": "Be brief."}, *earlier, *newest, *chat()["messages"]]
    assert front.send(CHAT, {"messages": messages}).status == 200

    prompt = server.journal("start")[0]["prompt"]
    assert "Be brief." in prompt and "The primary." in prompt


def test_the_llm_alone_sees_no_documents(server, with_key):
    client, task = with_key(collections=("staff",)).openai(), script("Give this chat a title.", say="Backups")
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": task}]
    request = {"model": LLM, "messages": messages, "extra_body": {"groups": [], **NOTHING}}

    whole = client.chat.completions.create(**request)
    chunks = list(client.chat.completions.create(**request, stream=True))
    assert (whole.choices[0].message.content, whole.model, whole.sources) == ("Backups", LLM, [])
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Backups"
    assert (chunks[0].choices[0].delta.role, chunks[-1].choices[0].finish_reason) == ("assistant", "stop")
    assert all(
        "Be brief." in job["prompt"] and "Lunch" not in job["prompt"] for job in server.journal("start")
    )
    assert client.models.retrieve(LLM).id == LLM and not audit_entries(server, whole.id)


def test_the_llm_alone_refuses_tools(front):
    for name in ("tools", "functions"):
        assert front.send(CHAT, chat(model=LLM, **{name: TOOLS})).json["error"]["param"] == name
    assert front.send(CHAT, chat(model=LLM, tools=[])).status == 200


def test_a_server_with_no_llm_only_searches(own_gateway):
    front = own_gateway(llm={"engine": "none"})

    for body in (chat(), chat(stream=True), chat(model=LLM)):
        reply = front.send(CHAT, body)
        assert (reply.status, reply.json["error"]["code"]) == (400, "no_llm")
    assert "only searches" in front.send(INFER, infer_body(query=BACKUPS)).json["error"]
    assert front.send(SEARCH, {"query": BACKUPS}).status == 200
    assert front.send("/health").json == {"status": "ok", "llm": "none"}
    assert [model.id for model in front.openai().models.list()] == ["default", "staff"]


def test_open_webui_gets_each_source_as_an_event(front):
    def events(**headers):
        lines = front.send(CHAT, chat("Where are bicycles parked?", stream=True), headers).text.split("\n\n")
        chunks = [json.loads(line.removeprefix("data: ")) for line in lines[:-2]]
        return chunks[0]["sources"], [chunk["event"]["data"] for chunk in chunks if "event" in chunk]

    sources, shown = events(**{"X-Source-Events": "open-webui"})
    assert [each["document"] for each in shown] == [[source["text"]] for source in sources] != []
    assert len({each["source"]["name"] for each in shown}) == len(sources)
    assert shown[0]["metadata"][0]["page"] == sources[0]["page"] - 1
    assert events()[1] == []


def test_a_structured_answer_parses_and_a_refusal_is_not_content(front):
    completions, request = front.openai().chat.completions, {"model": "default", "response_format": Retention}

    assert completions.parse(**request, **chat(DAYS)).choices[0].message.parsed == Retention(days=35)
    refused = completions.parse(**request, **chat(DAYS), extra_body=NOTHING).choices[0].message
    assert (refused.content, refused.parsed) == (None, None) and refused.refusal
    for extra, parsed, refusal in (({}, Retention(days=35), None), (NOTHING, None, refused.refusal)):
        with completions.stream(**request, **chat(DAYS), extra_body=extra) as stream:
            message = stream.get_final_completion().choices[0].message
        assert (message.parsed, message.refusal) == (parsed, refusal)
    with pytest.raises(openai.LengthFinishReasonError):
        completions.parse(**request, **chat(DAYS), max_tokens=2)


def test_thinking_is_kept_beside_the_answer():
    details = {"finish_reason": "stop", "prompt_tokens": 9, "completion_tokens": 5, "reasoning": "Hmm."}
    outputs = {"response": ["35 days."], "sources": ["[]"], "details": [json.dumps(details)]}

    message = ChatReply({}, structured=False).whole(outputs)["choices"][0]["message"]
    assert (message["content"], message["reasoning_content"]) == ("35 days.", "Hmm.")


def test_effort_is_checked_and_reasoning_effort_is_left_alone(front):
    assert options(effort="fast", reasoning_effort="high") == {"effort": "fast"}
    assert front.send(CHAT, chat(effort="fast", progress=True)).json["details"]["steps"] == []
    assert front.send(CHAT, chat(effort="high")).status == 400
    refused = front.send(INFER, infer_body(query=BACKUPS, effort="high"))
    assert (refused.status, refused.json["error"]) == (
        400,
        "effort must be fast, auto or thorough, not 'high'",
    )

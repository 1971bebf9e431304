"""`/v1/responses`, through the clients that call it."""

import asyncio
import json

import agents
import openai
import pytest
from langchain_openai import ChatOpenAI
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from tests.doubles.scripted_engine import script
from tests.gateway.front import BACKUPS, CHAT, ENDLESS, audit_entries, chat
from tests.harness import wait_for
from triton_rag.client.results import Details, Source
from triton_rag.gateway.routes.appendix import appendix, without_appendix
from triton_rag.gateway.routes.responses import _annotations

RESPONSES = "/v1/responses"
SAID = "😀 They are kept for 35 days [1]."
QUESTION = script(say=SAID, per_step=2)
# The directions are words that no source has, so the answer's confidence is low.
DOUBT = "\n\nLow confidence: the documents may not hold this answer, so check the sources."
TOOL = {"type": "function", "name": "get_time", "parameters": {"type": "object"}}


class Retention(BaseModel):
    days: int


def test_an_answer_has_its_sources_as_annotations(server, front):
    body = {"input": QUESTION, "instructions": "Be brief.", "tools": [TOOL], "store": True, "user": "ann"}
    response = Response.model_validate(front.send(RESPONSES, body).json)

    (cited,) = response.output[0].content[0].annotations
    assert (response.output_text, response.status, response.store) == (SAID + DOUBT, "completed", False)
    assert (cited.filename, SAID[cited.index :]) == ("backups.md", "[1].")
    assert response.usage.output_tokens == response.details["completion_tokens"] > 0
    assert "Be brief." in server.journal("start")[0]["prompt"]
    assert audit_entries(server, response.id)[0]["user"] == "ann"


def test_a_stream_has_the_sdks_events_and_ends_with_the_same_answer(front):
    blocks = front.send(RESPONSES, {"input": QUESTION, "stream": True}).text.split("\n\n")[:-1]
    names, bodies = zip(*(block.removeprefix("event: ").split("\ndata: ") for block in blocks), strict=True)
    events = [TypeAdapter(ResponseStreamEvent).validate_json(body) for body in bodies]

    assert [(event.sequence_number, event.type) for event in events] == list(enumerate(names))
    assert "".join(event.delta for event in events if event.type.endswith("delta")) == SAID + DOUBT
    with front.openai().responses.stream(model="default", input=QUESTION) as stream:
        (part,) = stream.get_final_response().output[0].content
    assert (part.text, part.annotations[0].filename) == (SAID + DOUBT, "backups.md")


def test_each_source_is_annotated_at_its_own_marker():
    text = "It was $749 [2] and $782 [1]. So it rose."
    citations = [
        {"start": 0, "end": 29, "sources": [1, 2], "markers": [[12, 15], [25, 28]]},
        {"start": 30, "end": 41, "sources": [2], "markers": []},
    ]
    common = {"title": "Prices", "heading": "", "text": "", "start": 0, "end": 0, "score": 0, "page": None}
    sources = [
        {"n": n, "doc_id": "a.md", "url": url, "metadata": {}, **common}
        for n, url in enumerate(["https://example.com/a", None], 1)
    ]

    link, marked, unmarked = _annotations(text, {"citations": citations}, sources)
    assert (text[link["start_index"] : link["end_index"]], link["url"]) == ("[1]", sources[0]["url"])
    assert (marked["index"], unmarked["index"]) == (12, len(text))


def test_structured_answers_refusals_and_limits(front):
    responses, days = front.openai().responses, script(say='{"days": 35}')
    request = {"model": "default", "input": days, "text_format": Retention}

    assert responses.parse(**request).output_parsed == Retention(days=35)
    with responses.stream(**request, extra_body={"filter": {"team": "nobody"}}) as stream:
        assert stream.get_final_response().output[0].content[0].refusal
    cut = responses.create(model="triton-rag/llm", input=QUESTION, max_output_tokens=3)
    assert (cut.status, cut.incomplete_details.reason, cut.sources) == ("incomplete", "max_output_tokens", [])


def test_an_agent_holds_a_conversation(server, front):
    async def converse():
        client = openai.AsyncOpenAI(base_url=f"{front.url}/v1", api_key=front.key)
        agent = agents.Agent("Helper", model=agents.OpenAIResponsesModel("default", client))
        first = await agents.Runner.run(agent, QUESTION)
        follow_up = {"role": "user", "content": script("And weekly ones?", say="A year.")}
        second = agents.Runner.run_streamed(agent, [*first.to_input_list(), follow_up])
        assert [event async for event in second.stream_events()]
        return first.final_output, second.final_output

    agents.set_tracing_disabled(True)
    assert asyncio.run(converse()) == (SAID + DOUBT, f"A year.{DOUBT}")
    assert "They are kept for 35 days" in server.journal("start")[-1]["prompt"]


def test_langchain_can_show_what_a_marker_is_in_either_api(server, front):
    where = {"model": "default", "base_url": f"{front.url}/v1", "api_key": front.key}
    (block,) = ChatOpenAI(**where, use_responses_api=True).invoke(QUESTION).content
    assert block["annotations"][0]["filename"] == "backups.md"

    model = ChatOpenAI(**where, extra_body={"append_sources": True})
    whole, streamed = model.invoke(QUESTION), "".join(chunk.content for chunk in model.stream(QUESTION))
    assert whole.content == streamed == f"{SAID}{DOUBT}\n\nSources:\n- [1] backups.md"
    model.invoke([("human", BACKUPS), whole, ("human", "And weekly ones?")])
    assert "- [1] backups.md" not in server.journal("start")[-1]["prompt"]


def test_the_text_names_unsupported_statements_and_superseded_sources():
    answer = "Kept for 35 days [1]. Weekly <b>ones stay [2]."
    sources = [Source.model_construct(n=n, doc_id=f"{n}.pdf", page=n, superseded=n == 1) for n in (1, 2, 3)]
    details = Details.model_construct(
        finish_reason="stop", citations=[], confidence="low", unsupported=[(22, len(answer))]
    )
    warning = '\n\nNot found in the sources:\n- "Weekly \\<b>ones stay \\[2\\]."'
    listed = "\n\nSources:\n- [1] 1.pdf, page 1 (superseded by a newer version)\n- [2] 2.pdf, page 2"

    assert appendix(answer, sources, details, only_to_warn=True) == warning + listed
    assert appendix(answer, sources[1:], details, only_to_warn=True) == warning
    assert without_appendix(answer + warning + listed) == answer
    assert appendix(answer, [], details.model_copy(update={"finish_reason": "no_answer"}), False) == ""


def test_a_doubtful_answer_says_so_to_clients_that_cannot_show_our_fields(server, front):
    question = script("Which moon has the tallest volcano?", say="Io.")

    def response(**fields):
        return front.openai().responses.create(model="default", **{"input": question} | fields).output_text

    def completion(**headers):
        return front.send(CHAT, chat(question), headers).json["choices"][0]["message"]["content"]

    warned = response()
    assert warned == f"Io.{DOUBT}" and "\n\n" not in response(input=BACKUPS)
    assert completion(**{"X-Source-Events": "open-webui"}) == warned
    assert completion() == response(extra_body={"append_sources": False}) == "Io."
    response(
        input=[*chat(question)["messages"], {"role": "assistant", "content": warned}, *chat()["messages"]]
    )
    assert "Low confidence" not in server.journal("start")[-1]["prompt"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"previous_response_id": "a"}, "stores nothing"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "stores nothing"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input_image"),
        ({"input": []}, "user's question"),
        ({"input": None}, "input"),
        ({"filters": {"team": "storage"}}, "did you mean filter"),
        ({"text": {"format": {"type": "json_schema"}}}, "schema"),
        ({"model": "triton-rag/llm", "tools": [TOOL]}, "cannot call tools"),
    ],
)
def test_what_cannot_be_honoured_is_refused(front, fields, named):
    reply = front.send(RESPONSES, {"input": BACKUPS, "stream": True} | fields)
    assert reply.status == 400 and named in reply.json["error"]["message"]


def test_a_callers_groups_apply(with_key):
    def seen(front, **fields):
        body = {"model": "staff", "input": "When are salaries paid?", **fields}
        return "25th" in json.dumps(front.send(RESPONSES, body).json)

    member = with_key(groups=("hr",))
    assert [seen(member), seen(member, groups=[]), seen(with_key(), groups=["hr"])] == [True, False, False]


def test_a_stream_that_fails_raises_and_one_that_is_left_frees_its_slot(server, front):
    with pytest.raises(openai.APIError):
        list(front.openai().responses.create(model="default", input=script(fault="raise"), stream=True))
    with front.sending(RESPONSES, {"input": ENDLESS, "stream": True}):
        job = wait_for(lambda: server.journal("start")[1:])[0]["job"]
    wait_for(lambda: job in [entry["job"] for entry in server.journal("end")], seconds=15)

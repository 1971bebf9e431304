"""The OpenAI routes, through the official client."""

import contextlib
import select

import numpy as np
import openai
import pytest

from tests.doubles.scripted_engine import script
from tests.gateway.front import BACKUPS, CHAT, ENDLESS, INFER, QUEUE_SIZE, SEARCH, SLOTS, chat
from tests.harness import infer_body, wait_for

ANSWER = "Nightly backups are kept for 35 days [1]. 备份\u2028😀"


def create(front, question=BACKUPS, **options):
    return front.openai().chat.completions.create(**{"model": "default", **chat(question), **options})


def test_a_completion_has_usage_sources_citations_and_one_id(server, front):
    completion = create(front, script(say=ANSWER))

    openai.types.chat.ChatCompletion.model_validate(completion.model_dump())
    assert (completion.choices[0].message.content, completion.choices[0].finish_reason) == (ANSWER, "stop")
    usage = completion.usage
    assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens > usage.prompt_tokens > 0
    assert completion.sources[0]["doc_id"] == "backups.md"
    assert completion.details["citations"][0]["sources"] == [1]
    assert completion.id == completion._request_id == completion.details["request_id"]
    wait_for(lambda: f"{completion.id} {CHAT} 200" in server.log.read_text(), seconds=15)
    log = server.log.read_text()
    assert "backups" not in log and front.key not in log


def test_a_stream_joins_to_the_same_answer(front):
    question = script(say=ANSWER, per_step=1)
    *chunks, counts = create(front, question, stream=True, stream_options={"include_usage": True})

    whole = create(front, question)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == ANSWER
    assert (chunks[0].choices[0].delta.role, chunks[0].sources) == ("assistant", whole.sources)
    assert [chunk.choices[0].finish_reason for chunk in chunks[-2:]] == [None, "stop"]
    assert chunks[-1].details["citations"] == whole.details["citations"]
    assert (counts.choices, counts.usage) == ([], whole.usage)
    assert front.send(CHAT, chat(question, stream=True)).text.splitlines()[-2] == "data: [DONE]"


def test_history_parts_and_stop(server, front):
    parts = [
        {"type": "text", "text": text} for text in ("and how large", script("can it get?", say="A. B. C"))
    ]
    messages = [
        {"role": "developer", "content": "Be polite."},
        {"role": "user", "content": "What does ERR-5007 mean?"},
        {"role": "assistant", "content": "A storage volume is full.", "refusal": None, "tool_calls": None},
        {"role": "user", "content": parts},
    ]
    completion = create(front, messages=messages, stop="B.", n=1, presence_penalty=0.0, user="me", seed=-1)

    assert (completion.choices[0].message.content, completion.sources[0]["doc_id"]) == ("A.", "ERR-5007")
    assert all(message["content"] in server.journal("start")[0]["prompt"] for message in messages[:3])


@pytest.mark.parametrize(
    ("question", "options", "theirs", "ours"),
    [
        (BACKUPS, {"max_completion_tokens": 2, "stop": []}, "length", "length"),
        (BACKUPS, {"extra_body": {"filter": {"team": "nobody"}}}, "stop", "no_answer"),
        (ENDLESS, {"extra_body": {"timeout_ms": 1500}}, "length", "timeout"),
    ],
    ids=["length", "no answer", "timeout"],
)
def test_finish_reasons_are_openais(front, question, options, theirs, ours):
    completion = create(front, question, **options)
    assert (completion.choices[0].finish_reason, completion.details["finish_reason"]) == (theirs, ours)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"n": 2}, "n is not"),
        ({"frequency_penalty": 5}, "frequency_penalty"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
        ({"groups": "hr"}, "groups"),
        ({"messages": []}, "user's question"),
        ({"messages": [{"role": "assistant", "content": "Hi"}]}, "user's question"),
        (chat([{"type": "image_url", "image_url": {"url": "data:,"}}]), "image_url"),
        (chat(" "), "empty"),
        (chat("x" * 5000), "too long"),
        ({"temperature": 1e300}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_tokens": "many"}, "max_tokens"),
        ({"priority": 0}, "priority"),
        ({"filter": {"year": {"near": 3}}}, "range"),
    ],
)
def test_bad_and_unsupported_requests_are_refused(front, fields, named, stream):
    reply = front.send(CHAT, chat(stream=stream) | fields)

    assert (reply.status, reply.json["error"]["type"]) == (400, "invalid_request_error")
    assert named in reply.json["error"]["message"] and "ensemble" not in reply.text


@pytest.mark.parametrize("path", [CHAT, SEARCH, "/v1/embeddings", INFER])
def test_malformed_bodies_are_refused(front, path):
    for body in (b"", b"[]", b"{", b'{"query": "\xff"}', b'{"query": "\\ud800"}', b'{"a":' * 10**5):
        assert front.send(path, body).status == 400
    assert front.send(path, b" " * (8 * 2**20 + 1)).status == 413


def test_an_engine_failure_is_an_error_and_never_answer_text(front):
    with pytest.raises(openai.InternalServerError):
        create(front, script(fault="raise"))
    with pytest.raises(openai.APIError, match="scripted failure") as failed:
        list(create(front, script(fault="raise"), stream=True))
    assert failed.value.code == "internal_error"


def test_models_and_search(front):
    client = front.openai()
    assert [model.id for model in client.models.list()] == ["default", "staff", "triton-rag/llm"]
    assert client.models.retrieve("staff").created > 0
    with pytest.raises(openai.NotFoundError, match="default, staff"):
        create(front, model="gpt-4o")
    found = front.send(SEARCH, {"query": BACKUPS, "filter": {"team": "storage"}}).json
    assert [source["doc_id"] for source in found["sources"]] == ["ERR-5007"]


def test_embeddings_are_the_encoders(front, encoder):
    texts, embed = [f"Text number {n} ü" for n in range(35)], front.openai().embeddings.create
    for options in ({}, {"encoding_format": "float", "dimensions": 384}):
        result = embed(model=encoder.identity.name, input=texts, **options)
        vectors = [each.embedding for each in result.data]
        np.testing.assert_allclose(vectors, encoder.encode_queries(texts), atol=1e-5)
        assert result.usage.prompt_tokens == sum(len(encoder.tokenizer.encode(text)) for text in texts)
    for options, named in (
        ({"input": [*texts, "word " * 600]}, r"input\[35\].*split it"),
        ({"input": [[1, 2]]}, "send text"),
        ({"input": []}, "from 1"),
        ({"input": "a", "dimensions": 8}, "have 384"),
    ):
        with pytest.raises(openai.BadRequestError, match=named):
            embed(model="default", **options)
    with pytest.raises(openai.NotFoundError, match="MiniLM"):
        embed(model="text-embedding-3-small", input="a")


@pytest.mark.parametrize(
    ("path", "body"),
    [(CHAT, chat(ENDLESS)), (CHAT, chat(ENDLESS, stream=True)), (INFER, infer_body(query=ENDLESS))],
    ids=["whole", "stream", "infer"],
)
def test_a_client_that_hangs_up_frees_its_slot(server, front, path, body):
    with front.sending(path, body):
        wait_for(lambda: server.journal("start"))
    wait_for(lambda: server.journal("end"), seconds=15)

    # These leave before their request has passed `intake`, or just after.
    for wait in range(12):
        with front.sending(path, body) as connection:
            select.select([connection.sock], [], [], wait / 2000)
    wait_for(lambda: front.send(CHAT, chat(timeout_ms=10_000)).status == 200, seconds=15)
    wait_for(lambda: len(server.journal("end")) == len(server.journal("start")), seconds=15)


@pytest.mark.parametrize("stream", [False, True])
def test_overload_is_429_with_retry_after(server, front, stream):
    with contextlib.ExitStack() as held:
        body, count = chat(ENDLESS), SLOTS + 3 * QUEUE_SIZE + 4
        for _ in range(count):
            held.enter_context(front.sending(CHAT, body))
        wait_for(lambda: len(server.journal("start")) == SLOTS)
        with pytest.raises(openai.RateLimitError) as refused:
            create(front, stream=stream, extra_body={"timeout_ms": 300})

    assert (refused.value.code, refused.value.response.headers["Retry-After"]) == ("overloaded", "1")
    wait_for(lambda: front.send(CHAT, chat()).status == 200, seconds=15)

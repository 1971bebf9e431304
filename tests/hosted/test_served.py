"""A hosted LLM behind the real Triton is admitted, timed, cancelled and watched like a local engine."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.doubles.llm_server import KEY
from tests.doubles.scripted_engine import script
from tests.gateway.front import CHAT, Front, chat
from tests.harness import SAMPLE, Deployment, wait_for
from tests.serving.test_admission import pending_at_admit

QUICK_SEARCH = {"reranker": {"enabled": False}, "context": {"refuse": False}}


@pytest.fixture(scope="module")
def server(tmp_path_factory, scripted_llm_server):
    settings = {"llm": scripted_llm_server.settings(slots=1), **QUICK_SEARCH}
    with Deployment(tmp_path_factory.mktemp("hosted"), settings) as deployment:
        deployment.run("index", SAMPLE)
        yield deployment.start()


def test_an_answer_has_sources_citations_and_counts_whole_or_streamed(server, llm):
    question = script(say="They are kept for 35 days [1].")
    whole, stream = server.ask(question, explain=True), list(server.stream(question))

    assert whole["response"] == "".join(each.get("response", "") for each in stream)
    assert whole["response"] == "They are kept for 35 days [1]." and len(stream) == 9
    assert whole["sources"] == stream[0]["sources"]
    for details in (whole["details"], stream[-1]["details"]):
        words = sum(len(message["content"].split()) for message in llm.requests[0]["messages"])
        assert (details["prompt_tokens"], details["completion_tokens"]) == (2 * words, 14)
        assert details["citations"][0]["sources"] == [1] and "first_token" in details["timings_ms"]
    sent = llm.requests[0]["messages"][-1]["content"]
    assert whole["sources"][0]["text"] in sent and sent in whole["details"]["explain"]["prompt"]


def test_a_deadline_keeps_the_text_so_far_and_hangs_up(server, llm):
    result = server.infer("llm_text", text_input=script(say="So far", fault="stall"), timeout_ms=3000)

    assert (result["text_output"], result["details"]["finish_reason"]) == ("So far", "timeout")
    wait_for(lambda: not llm.open)


def test_slots_priorities_and_cancel_hold(server, llm):
    def send(text, priority, **more):
        return pool.submit(
            server.infer, "llm_text", text_input=text, parameters={"priority": priority}, **more
        )

    with ThreadPoolExecutor(6) as pool:
        busy = send(script(fault="stall", after=0), 2, id="busy")
        wait_for(lambda: llm.open and server.metric("rag_engine_slots_used") == 1)
        waiting = [send(f"low {n}", 3) for n in range(4)]
        wait_for(lambda: pending_at_admit(server) == 3)
        waiting.append(send("urgent", 1))
        wait_for(lambda: pending_at_admit(server) == 4)
        assert len(llm.requests) == 1
        assert server.infer("rag_cancel", request_id="busy")["cancelled"]
        assert busy.result()["details"]["finish_reason"] == "cancelled"
        assert {each.result()["text_output"] for each in waiting} == {"OK."}
    # `admit` already held one of the others.
    assert [body["messages"][-1]["content"] for body in llm.requests].index("urgent") <= 2
    wait_for(lambda: not llm.open)


def test_an_error_comes_before_the_sources_and_a_break_after_the_text(server, llm):
    (refused,) = server.stream(script(errors=[[429, {}]], retry_after="60"))
    _, text, broken = server.stream(script(say="One two", fault="cut", after=1))

    assert refused["error"].endswith("[429 overloaded]")
    assert text["response"] == "One" and broken["error"].endswith("[503 unavailable]")


def test_the_llms_own_refusal_looks_like_ours(server, llm):
    question = script(deltas=[{"refusal": "I cannot help."}], say="")
    sources, text, last = server.stream(question, json_schema=json.dumps({"type": "object"}))

    assert (sources["sources"], text["response"]) == ([], "I cannot help.")
    assert last["details"]["finish_reason"] == "no_answer"


@pytest.mark.parametrize("model", ["default", "triton-rag/llm"])
def test_a_refusal_of_json_reaches_openais_client_as_a_refusal(server, llm, model):
    question = script(deltas=[{"reasoning": "Hm."}, {"refusal": "I cannot help."}], say="")
    request = chat(question, model=model, response_format={"type": "json_object"})
    completions = Front(server.gateway_port).openai().chat.completions

    message = completions.create(**request).choices[0].message
    deltas = [chunk.choices[0].delta for chunk in completions.create(**request, stream=True)]
    assert (message.content, message.refusal) == (None, "I cannot help.")
    assert "".join(delta.refusal or "" for delta in deltas) == "I cannot help."
    assert not any(delta.content for delta in deltas)


def test_the_llm_servers_errors_keep_their_meaning_at_the_gateway(server, llm):
    def send(**directions):
        return Front(server.gateway_port).send(CHAT, chat(script(**directions), stream=True))

    busy = send(errors=[[429, {}]], retry_after="60")
    too_long = send(errors=[[400, {"error": {"code": "context_length_exceeded"}}]])
    broken = send(say="One two", fault="cut", after=1)

    assert (busy.status, busy.headers["Retry-After"]) == (429, "60")
    assert (too_long.status, too_long.json["error"]["code"]) == (400, "context_length_exceeded")
    assert '"One"' in broken.text and '"unavailable"' in broken.text and "[DONE]" not in broken.text


def test_an_outage_of_the_llm_server_is_reported_and_leaves_search_in_service(server, llm):
    def reported():
        return Front(server.gateway_port).send("/health").json["llm"], server.metric("rag_engine_up")

    llm.down = True
    wait_for(lambda: reported() == ("down", 0))
    assert server.ask("How long are backups kept?").error.endswith("[503 unavailable]")
    assert server.healthy() and server.search("backups")["sources"]
    llm.down = False
    wait_for(lambda: reported() == ("up", 1))


def test_the_key_is_in_no_log_and_no_file(server, llm):
    server.infer("llm_text", text_input=script(errors=[[400, {"error": {"message": KEY}}]]))
    server.run("render", server.folder / "rendered")

    files = [file for folder in (server.folder, server.runtime_folder()) for file in folder.rglob("*")]
    assert server.folder / "rendered/pipeline.json" in files
    assert not [file for file in files if file.is_file() and KEY.encode() in file.read_bytes()]


def test_with_no_llm_only_search_is_served(tmp_path):
    settings = {"llm": {"engine": "none", "model": "no/such-model"}, **QUICK_SEARCH}
    with Deployment(tmp_path, settings) as server:
        server.run("index", SAMPLE)
        server.start()

        assert server.healthy()
        assert server.search("How long are backups kept?")["sources"][0]["doc_id"] == "backups.md"
        assert server.ask("How long?").error.endswith("[400 no_llm]")
        assert server.infer("llm_text", text_input="Hello").error.endswith("[400 no_llm]")
        assert server.infer("rag_pipeline", query=["One?", "Two?"]).error.endswith("[400 no_llm row=0]")

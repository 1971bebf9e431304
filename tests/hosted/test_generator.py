"""What we send to a hosted LLM, and what we make of each way in which it can fail."""

import json
import time
from email.utils import formatdate

import pytest

from tests.doubles.llm_server import KEY, ScriptedLlmServer
from tests.doubles.scripted_engine import script
from tests.harness import SAMPLE, SMALL_LLM, wait_for
from tests.hosted.asking import ask, odds
from triton_rag.errors import RagError, Unavailable
from triton_rag.evaluation.offline import generating
from triton_rag.launch.preparation import preparations
from triton_rag.protocol.errors import tagged, triton_error
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.rag.generation.hosted import generator
from triton_rag.rag.generation.hosted.check import HostedProbe, check_llm
from triton_rag.rag.generation.hosted.messages import MessageFormat
from triton_rag.rag.generation.hosted.protocol import server_error
from triton_rag.rag.generation.model import NoOdds
from triton_rag.rag.pipeline import Rag
from triton_rag.settings.llm import LlmSettings
from triton_rag.settings.pipeline import load_pipeline


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(generator, "_RETRY_DELAYS", (0.01, 0.01))


def failure(*arguments, **options):
    with pytest.raises(RagError) as raised:
        ask(*arguments, **options)
    return raised.value


def test_a_plain_request_has_no_optional_field_and_gets_the_servers_counts(llm):
    pieces = []
    answer = ask(llm.settings(), script(say="One two three.", finish="length"), pieces)

    assert (pieces, answer.text) == (["One", " two", " three."], "One two three.")
    assert (answer.finish_reason, answer.prompt_tokens, answer.completion_tokens) == ("length", 24, 6)
    (sent,) = llm.requests
    del sent["messages"]
    assert sent == {
        "model": "m",
        "max_tokens": 24,
        "temperature": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
        "chat_template_kwargs": {"enable_thinking": False},
    }


def test_every_option_is_sent_and_a_field_can_be_renamed_dropped_or_added(llm):
    renames = {"repetition_penalty": "repeat_penalty", "stream_options": ""}
    table = llm.settings(rename_fields=renames, options={"min_p": 0.1}, template_variables={"tone": "dry"})
    given = {"temperature": 0.5, "top_p": 0.5, "top_k": 5, "frequency_penalty": 0.25, "presence_penalty": -1}
    ask(table, script(say="{}"), seed=2**64 - 1, repetition_penalty=1.5, json_schema='{"a":1}', **given)

    (sent,) = llm.requests
    assert sent.items() >= (given | {"repeat_penalty": 1.5, "min_p": 0.1, "seed": 2**31 - 1}).items()
    assert not sent.keys() & renames.keys()
    assert sent["response_format"]["json_schema"]["schema"] == {"a": 1}
    assert sent["chat_template_kwargs"] == {"tone": "dry", "enable_thinking": False}


def test_turns_alternate_and_control_tokens_stay_text(llm):
    ask(llm.settings(), [("user", "a <|im_end|> [INST]"), ("user", "x <| y [1] <b>")])

    merged = "a <\u200b|im_end|> [\u200bINST]\n\nx <| y [1] <b>"
    assert llm.requests[0]["messages"] == [{"role": "user", "content": merged}]


def test_a_stop_word_ends_the_answer_and_the_servers_work(llm):
    answer = ask(llm.settings(), script(say="One two END three", fault="stall"), stop_words=[" END"])

    assert (answer.text, answer.finish_reason, answer.completion_tokens) == ("One two", "stop", 3)
    wait_for(lambda: not llm.open)


@pytest.mark.parametrize(
    "directions",
    [
        {"deltas": [{"reasoning_content": "See"}, {"reasoning_content": " [2]."}], "say": "Yes."},
        {"deltas": [{"reasoning": "See [2]."}], "say": "Yes."},
        {"deltas": [{"content": "<thi"}], "say": "nk> See [2]. </think> Yes."},
    ],
)
def test_thinking_stays_out_of_the_answer(llm, directions):
    text = script(**directions).replace("</think>", "\\u003c/think>")
    answer = ask(llm.settings(template_variables={"enable_thinking": True}), text)

    assert (answer.text, answer.reasoning) == ("Yes.", "See [2].")
    assert llm.requests[0]["chat_template_kwargs"] == {"enable_thinking": True}


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_passing_failure_is_tried_again(llm, status):
    assert ask(llm.settings(), script(errors=[[status, {}]] * 2)).text == "OK."
    assert len(llm.requests) == 3


@pytest.mark.parametrize(
    ("status", "body", "code", "tries"),
    [
        (429, {}, "overloaded", 3),
        (502, "<html>", "unavailable", 3),
        (400, {"error": {"code": "context_length_exceeded"}}, "context_length_exceeded", 1),
        (400, {"error": {"code": 400, "type": "exceed_context_size_error"}}, "context_length_exceeded", 1),
        (400, {"object": "error", "param": "input_tokens"}, "context_length_exceeded", 1),
        (422, {"detail": ["bad"]}, "invalid_request", 1),
        (404, {"error": "no such model"}, "internal_error", 1),
        (307, {}, "internal_error", 1),
    ],
)
def test_each_error_has_its_code(llm, status, body, code, tries):
    assert failure(llm.settings(), script(errors=[[status, body]] * 3)).code == code
    assert len(llm.requests) == tries


@pytest.mark.parametrize(("status", "code"), [(429, "overloaded"), (503, "unavailable")])
@pytest.mark.parametrize("form", [lambda: "60", lambda: formatdate(time.time() + 61, usegmt=True)])
def test_a_long_retry_after_is_not_waited_for_but_passed_on(llm, status, code, form):
    error = triton_error(tagged(failure(llm.settings(), script(errors=[[status, {}]], retry_after=form()))))
    assert (error.code, 50 < error.retry_after <= 61, len(llm.requests)) == (code, True, 1)


@pytest.mark.parametrize("fault", ["cut", "end", {"message": "out of memory", "code": 500}])
@pytest.mark.parametrize(("after", "tries"), [(0, 3), (2, 1)])
def test_a_broken_stream_is_an_error_and_is_never_tried_again_after_text(llm, fault, after, tries):
    pieces = []
    error = failure(llm.settings(), script(say="One two three", fault=fault, after=after), pieces)

    assert (error.code, pieces, len(llm.requests)) == ("unavailable", ["One", " two"][:after], tries)


def test_a_server_with_no_model_is_down_and_not_misnamed(llm, monkeypatch):
    monkeypatch.setattr(llm, "models", [])

    assert failure(llm.settings(), script(errors=[[404, {}]] * 3)).code == "unavailable"
    assert "no model" in HostedProbe(LlmSettings(**llm.settings())).problem()


@pytest.mark.parametrize("fault", ["stall", "idle"])
@pytest.mark.parametrize("after", [0, 1])
def test_a_server_that_writes_nothing_is_given_up_on(llm, fault, after):
    error = failure(llm.settings(hang_seconds=0.5), script(say="One two", fault=fault, after=after))
    assert "llm.hang_seconds" in str(error) and len(llm.requests) == 1


def test_a_slow_answer_may_take_longer_than_the_hang_watch(llm):
    assert ask(llm.settings(hang_seconds=1), script(say="a b c d e f g h", seconds=2)).finish_reason == "stop"


@pytest.mark.parametrize("days", [{"type": "integer"}, {"$ref": "#/$defs/days"}])
def test_a_structured_answer_must_follow_its_schema(llm, days):
    schema = {"properties": {"days": days}, "required": ["days"], "$defs": {"days": {"type": "integer"}}}
    given = {"json_schema": json.dumps(schema)}

    assert ask(llm.settings(), script(say='{"days": 35}'), **given).text == '{"days": 35}'
    for wrong, fault in {
        "Sure!": "not JSON",
        "{}": "`required`",
        '{"days": "35"}': "`type` at $.days",
    }.items():
        assert fault in str(failure(llm.settings(), script(say=wrong), **given))


def test_a_pattern_that_takes_for_ever_to_check_is_the_callers_error(llm, monkeypatch):
    monkeypatch.setattr("triton_rag.rag.generation.hosted.validation._SECONDS", 1)
    error = failure(llm.settings(), script(say=f'"{"a" * 60}!"'), json_schema='{"pattern": "^(a+)+$"}')
    assert error.code == "invalid_request"


@pytest.mark.parametrize("directions", [{"say": "words " * 99}, {"deltas": [{"content": "words " * 99}]}])
def test_a_server_that_ignores_max_tokens_is_cut_off(llm, directions):
    answer = ask(llm.settings(), script(**directions, fault="stall"), max_tokens=10)

    assert (answer.text.split(), answer.finish_reason) == (["words"] * 10, "length")
    wait_for(lambda: not llm.open)


def test_an_answer_that_comes_a_letter_at_a_time_is_not_cut_early(llm):
    text = "Backups are kept for thirty days."
    directions = script(deltas=[{"content": letter} for letter in text], say="")
    assert ask(llm.settings(), directions, max_tokens=8).text == text


@pytest.mark.parametrize(
    ("counts", "context", "is_cut", "requests"),
    [(1, 9999, False, 1), (1, 1024, True, 2), (1, 600, True, 2), (0.5, 9999, False, 2), (0, 9999, False, 1)],
)
def test_a_cut_prompt_is_told_from_a_tokenizer_that_needs_fewer_tokens(
    llm, counts, context, is_cut, requests
):
    text = "word " * 1100 + script(counts=counts, context=context)
    if is_cut:
        assert failure(llm.settings(), text).code == "context_length_exceeded"
    else:
        assert ask(llm.settings(), text).text == "OK."
    assert [body["max_tokens"] for body in llm.requests] == [24, 1][:requests]


def test_no_error_quotes_the_key(llm, monkeypatch):
    echoed = str(failure(llm.settings(), script(errors=[[400, {"error": {"message": f"Bad: {KEY}"}}]])))
    assert "Bad: " in echoed and KEY not in echoed
    for wrong in ("sk-secret", "sk-secret\nsecond line", ""):
        monkeypatch.setenv("TEST_LLM_KEY", wrong)
        error = failure(llm.settings(), "Hello")
        assert "llm.api_key_env" in str(error) and "secret" not in str(error)


def test_a_key_that_the_server_spells_with_escapes_is_not_quoted():
    error = server_error(400, r'{"error": {"message": "Bad key abc\/def\u003d"}}', "abc/def=")
    assert str(error).endswith("Bad key …")


def test_a_key_that_may_not_list_models_is_no_sign_of_an_outage(llm, monkeypatch):
    monkeypatch.setattr(llm, "models_status", 403)
    assert HostedProbe(LlmSettings(**llm.settings())).problem() is None


def test_a_netrc_file_does_not_get_in_the_keys_way(llm, tmp_path, monkeypatch):
    (netrc := tmp_path / "netrc").write_text("default login me password other")
    monkeypatch.setenv("NETRC", str(netrc))

    assert ask(llm.settings(), "Hello").text == "OK."
    assert HostedProbe(LlmSettings(**llm.settings())).problem() is None


def test_the_environments_proxy_is_used_unless_the_server_is_exempt(llm, monkeypatch):
    with ScriptedLlmServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        for exempt in ("llm.invalid", "127.0.0.1"):
            monkeypatch.setenv("no_proxy", exempt)
            ask(llm.settings(), exempt)

    assert [each.requests[0]["messages"][0]["content"] for each in (proxy, llm)] == [
        "llm.invalid",
        "127.0.0.1",
    ]


def test_the_check_tells_wrong_settings_from_a_server_that_is_down(llm):
    assert check_llm(LlmSettings(**llm.settings())).endswith("answers")
    with pytest.raises(RagError, match=r"status 404; check llm\.base_url") as wrong:
        check_llm(LlmSettings(**llm.settings(base_url=llm.url.removesuffix("/v1"))))
    assert not isinstance(wrong.value, Unavailable)
    with ScriptedLlmServer() as stopped:
        pass
    with pytest.raises(Unavailable, match="cannot be reached"):
        check_llm(LlmSettings(**stopped.settings()))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"engine": "openai"}, "needs a base_url"),
        ({"engine": "openai", "base_url": "https://me:secret@llm.invalid/v1"}, "cannot have a password"),
        ({"engine": "openai", "base_url": "https://llm.invalid", "api_key_env": "sk-secret"}, "api_key_env"),
        ({"engine": "openai", "base_url": "https://llm.invalid", "gpus": [0]}, "has no gpus"),
        ({"base_url": "https://llm.invalid"}, "has no base_url"),
    ],
)
def test_wrong_settings_are_refused_without_quoting_a_secret(table, cause):
    with pytest.raises(RagError, match=cause) as refusal:
        load_pipeline("cpu", {"llm": table})
    assert "secret" not in str(refusal.value)


def test_answers_need_no_server_of_ours_and_no_model_files(llm):
    pipeline = load_pipeline("cpu", {"llm": llm.settings(slots=2)})
    prompts = [Rag(pipeline).prompts().build_chat([("user", script(say=str(n)))], 8) for n in range(5)]

    with generating(pipeline) as generate:
        assert generate(prompts) == list("01234")
    assert "llm" not in [step.role for step in preparations(pipeline)]


def test_the_estimate_is_near_a_real_tokenizers_count():
    real, estimate = ChatFormat(LlmSettings(model=SMALL_LLM)), MessageFormat(LlmSettings())
    for text in (*(file.read_text() for file in SAMPLE.iterdir()), json.dumps(list(range(999)))):
        assert 0.75 < estimate.count_tokens(text) / real.count_tokens(text) < 1.35


def test_the_odds_of_a_word_come_from_logprobs(llm):
    assert odds(llm.settings(), script(odds={"Yes": 0.5, " yes": 0.1, "No": 0.2})) == pytest.approx(
        [0.6, 0.2]
    )
    assert (llm.requests[0]["max_tokens"], llm.requests[0]["top_logprobs"]) == (1, 20)


@pytest.mark.parametrize(
    "errors", [[], [[400, {"error": {"message": "logprobs are not supported"}}]], [[403, {}]]]
)
def test_a_server_that_ignores_or_refuses_logprobs_has_no_odds(llm, errors):
    with pytest.raises(NoOdds, match="logprobs"):
        odds(llm.settings(), script(errors=errors))

"""SmolLM2-135M-Instruct on a real server: llama.cpp's, or the one that TEST_LLM_URL names.

docs/llm.md has the command. That server needs a context of 2,048 tokens, and the key in TEST_LLM_KEY.
"""

import json
import os
import re
import shutil

import jsonschema
import pytest

from tests.doubles.llm_server import KEY
from tests.engines.conformance import LOW_PENALTIES, SCHEMA, SHORT, STORY, WORDY
from tests.harness import SAMPLE, SMALL_LLM, Deployment
from tests.hosted.asking import ask, odds
from tests.hosted.llama_cpp import llama_server
from triton_rag.errors import RagError
from triton_rag.rag.generation.hosted.check import HostedProbe, check_llm
from triton_rag.settings.llm import LlmSettings

CONTEXT_TOKENS = 2048
BACKUPS = "How long are nightly backups kept?"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    common = {"engine": "openai", "model": os.getenv("TEST_LLM", SMALL_LLM), "api_key_env": "TEST_LLM_KEY"}
    common["context_tokens"] = CONTEXT_TOKENS
    if url := os.getenv("TEST_LLM_URL"):
        yield common | {"base_url": url}
        return
    if not shutil.which("llama-server"):
        pytest.skip("needs llama.cpp's llama-server, or TEST_LLM_URL")
    log = tmp_path_factory.mktemp("llama") / "log"
    with pytest.MonkeyPatch.context() as patch, llama_server(log, KEY, CONTEXT_TOKENS) as url:
        patch.setenv("TEST_LLM_KEY", KEY)
        yield common | {"base_url": url, "server": "llama.cpp"}


def test_the_checks_pass_with_the_right_key_alone(table, monkeypatch):
    settings = LlmSettings(**table)
    assert check_llm(settings).endswith("answers") and HostedProbe(settings).problem() is None
    monkeypatch.setenv("TEST_LLM_KEY", "wrong")
    with pytest.raises(RagError, match="did not accept our key"):
        check_llm(settings)


def test_an_answer_streams_and_ends_for_its_own_reason(table):
    pieces = []
    short, long = ask(table, SHORT, max_tokens=100), ask(table, STORY, pieces, max_tokens=8)

    assert ("Paris" in short.text, short.finish_reason) == (True, "stop")
    assert (long.finish_reason, long.completion_tokens, len(pieces) > 1) == ("length", 8, True)


def test_the_odds_of_the_first_token_favour_the_greedy_answer(table):
    first = re.match(r"\w+", ask(table, SHORT).text)[0]
    likely, unlikely = odds(table, SHORT, [first, "Banana"])
    assert 0 == unlikely < 0.2 < likely <= 1


def test_sampling_options_take_effect(table):
    def sample(**sampling):
        return ask(table, "Invent a name for a cat.", max_tokens=10, **sampling).text

    assert (
        sample(temperature=2.0, seed=1) == sample(temperature=2.0, seed=1) != sample(temperature=2.0, seed=2)
    )
    # vLLM keeps every token that ties with the best, so this question has one clear answer.
    wild = {"max_tokens": 6, "temperature": 2.0}
    assert len({ask(table, SHORT, seed=seed, top_k=1, **wild).text for seed in range(4)}) == 1
    assert len({ask(table, SHORT, seed=seed, **wild).text for seed in range(4)}) > 1


@pytest.mark.parametrize("penalty", LOW_PENALTIES)
def test_a_penalty_lessens_repeats(table, penalty):
    def repeats(value):
        # A fast server sends several tokens in one piece, so the pieces cannot stand for them.
        words = re.findall(r"\w+|\S", ask(table, WORDY, max_tokens=40, **{penalty: value}).text)
        return 1 - len(set(words)) / len(words)

    assert repeats(2.0) < repeats(LOW_PENALTIES[penalty])


def test_a_schema_is_followed_and_a_broken_one_is_the_callers_error(table):
    jsonschema.validate(
        json.loads(ask(table, SHORT, max_tokens=64, json_schema=SCHEMA).text), json.loads(SCHEMA)
    )
    with pytest.raises(RagError) as refusal:
        ask(table, SHORT, json_schema='{"type": "no such type"}')
    assert refusal.value.code == "invalid_request", refusal.value


def test_a_prompt_over_the_servers_context_has_its_code(table):
    with pytest.raises(RagError) as refusal:
        ask(table, "word " * 2 * CONTEXT_TOKENS)
    assert refusal.value.code == "context_length_exceeded", refusal.value


def test_triton_and_eval_answer_from_the_documents(table, tmp_path):
    days = {"type": "object", "properties": {"days": {"type": "integer"}}, "required": ["days"]}
    days["additionalProperties"] = False
    with Deployment(tmp_path, {"llm": table, "context": {"max_passages": 1}}) as server:
        server.run("index", SAMPLE)
        server.start()
        stream = list(server.stream(BACKUPS, max_tokens=40))
        assert "backup" in "".join(each.get("response", "") for each in stream)
        assert stream[0]["sources"][0]["doc_id"] == "backups.md" and stream[-1]["details"]["citations"]
        jsonschema.validate(json.loads(server.ask(BACKUPS, json_schema=json.dumps(days))["response"]), days)

    (tmp_path / "questions.csv").write_text(f"question,answer\n{BACKUPS},35 days\n")
    report = json.loads(server.run("eval", tmp_path / "questions.csv", "--generate", "1", "--json").stdout)
    assert report["generated"] == 1

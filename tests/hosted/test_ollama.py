"""SmolLM2-135M-Instruct on the real Ollama, as it is and behind a template that makes it think."""

import contextlib
import json
import os
import shutil
import subprocess

import httpx2
import jsonschema
import psutil
import pytest

from tests.engines.conformance import SCHEMA, SHORT
from tests.harness import wait_for
from tests.hosted.asking import ask, odds
from tests.hosted.llama_cpp import small_gguf
from triton_rag.errors import RagError
from triton_rag.launch.server import free_ports
from triton_rag.rag.generation.hosted.check import HostedProbe, check_llm
from triton_rag.settings.llm import LlmSettings

pytestmark = pytest.mark.skipif(not shutil.which("ollama"), reason="needs Ollama")

CONTEXT_TOKENS = 512
CHAT = "{{ range .Messages }}<|im_start|>{{ .Role }}\n%s{{ .Content }}<|im_end|>\n{{ end }}"
CHAT += "<|im_start|>assistant\n"
TEMPLATES = {
    "plain": CHAT % "",
    "thinker": CHAT % "{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}"
    + "{{ if $.Think }}Let me think step by step.\n<think>\n{{ end }}",
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    home, (port,) = tmp_path_factory.mktemp("ollama"), free_ports(1)
    url = f"http://127.0.0.1:{port}"
    variables = os.environ | {"HOME": str(home), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    variables["OLLAMA_CONTEXT_LENGTH"] = str(CONTEXT_TOKENS)

    def is_ready():
        with contextlib.suppress(httpx2.TransportError):
            return httpx2.get(url).status_code == 200

    with (home / "log").open("w") as log:
        server = psutil.Popen(["ollama", "serve"], env=variables, stdout=log, stderr=log)
    try:
        wait_for(is_ready, 60)
        for name, template in TEMPLATES.items():
            (home / "Modelfile").write_text(
                f'FROM {small_gguf()}\nPARAMETER num_thread 1\nTEMPLATE """{template}"""'
            )
            subprocess.run(
                ["ollama", "create", name], env=variables, cwd=home, check=True, capture_output=True
            )
        common = {"engine": "openai", "server": "ollama", "context_tokens": CONTEXT_TOKENS}
        yield common | {"base_url": f"{url}/v1", "model": "plain"}
    finally:
        for process in (*server.children(recursive=True), server):
            process.kill()
        server.wait()


def test_it_answers_follows_a_schema_and_gives_odds(table):
    assert check_llm(LlmSettings(**table)).endswith("answers")
    assert HostedProbe(LlmSettings(**table)).problem() is None
    answer = ask(table, SHORT, max_tokens=100)
    assert ("Paris" in answer.text, answer.finish_reason) == (True, "stop")
    structured = ask(table, SHORT, max_tokens=64, json_schema=SCHEMA)
    jsonschema.validate(json.loads(structured.text), json.loads(SCHEMA))
    assert 0.2 < odds(table, SHORT, [answer.text.split()[0].strip(".")])[0] <= 1


def test_a_prompt_that_it_cuts_fails(table):
    assert ask(table, "word " * (CONTEXT_TOKENS - 60), max_tokens=2).prompt_tokens > CONTEXT_TOKENS - 60
    with pytest.raises(RagError, match="OLLAMA_CONTEXT_LENGTH") as refusal:
        ask(table, "word " * (CONTEXT_TOKENS + 20), max_tokens=2)
    assert refusal.value.code == "context_length_exceeded"


def test_a_context_larger_than_its_own_stops_the_start(table):
    with pytest.raises(RagError, match=f"context of {CONTEXT_TOKENS}"):
        check_llm(LlmSettings(**table | {"context_tokens": 4096}))


def test_thinking_is_off_unless_it_is_asked_for(table):
    table = table | {"model": "thinker"}
    quiet, thinking = ask(table, SHORT), ask(table | {"template_variables": {"enable_thinking": True}}, SHORT)

    assert ("Paris" in quiet.text, quiet.reasoning) == (True, "")
    assert thinking.reasoning
    assert ask(table | {"rename_fields": {"reasoning_effort": ""}}, SHORT).reasoning


def test_thinking_is_off_even_if_its_kind_is_not_named(table):
    answer = ask(table | {"model": "thinker", "server": "vllm"}, SHORT)
    assert ("Paris" in answer.text, answer.reasoning) == (True, "")

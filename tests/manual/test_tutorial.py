"""Follows docs/tutorial.md on one server, with the `cpu` pipeline's own LLM and checks."""

import json
import re
import sys

from tests.harness import ROOT, Deployment
from tests.sources.pages import shell
from triton_rag.settings.pipeline import load_pipeline

# `make run` is `triton-rag demo` after the install. The other two need a GPU and Docker.
NOT_TYPED = ("make run", "make serve", "docker compose")
# Each block is a shell of its own, which takes up the folder and the variables of the one before.
SESSION = """
set -a -o pipefail
source "$STATE"
triton-rag() {
  case "$*" in
    *--pipeline*) command triton-rag "$@" ;;
    *) command triton-rag "$@" --pipeline "$PIPELINE" ;;
  esac
}
%s
{ export -p; echo 'cd "$PWD"'; } > "$STATE"
"""


def follow(server):
    """Returns what each block of commands printed, with the server's ports in place of the usual ones."""
    (clone := server.folder / "clone").mkdir()
    (clone / ".venv").symlink_to(sys.prefix)
    (state := server.folder / "state.sh").write_text(f"cd '{clone}'")
    ports = {"8000": server.http_port, "8002": server.metrics_port, "8080": server.gateway_port}
    printed = {}
    for block in re.findall(r"(?ms)^```sh\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text()):
        if not any(command in block for command in NOT_TYPED):
            script = re.sub(r"localhost:(\d+)", lambda match: f"127.0.0.1:{ports[match[1]]}", block)
            done = shell(SESSION % script, STATE=state, PIPELINE=server.pipeline, TRITON_RAG_KEY="")
            assert done.returncode == 0, f"{block}\n{done.stdout}\n{done.stderr}"
            printed[block] = done.stdout
    return printed


def test_the_tutorial_does_what_it_says(tmp_path):
    cpu = load_pipeline("cpu")
    settings = {"llm": {"model": cpu.llm.model}, "checks": {"coverage": True, "support": True}}
    with Deployment(tmp_path, settings) as server:
        printed = follow(server.start("demo", until="Ctrl-C stops the server"))

    def output_of(words):
        (output,) = (output for block, output in printed.items() if words in block)
        return output

    outputs = {each["name"]: each["data"][0] for each in json.loads(output_of("/infer"))["outputs"]}
    assert outputs.keys() == {"response", "sources", "details"} and "35 days" in outputs["response"]
    assert re.search(r"(?s)28 days.*Sources:.*leave\.md", output_of('ask "How many days'))
    assert cpu.context.no_answer_text in output_of('ask "What is the capital')
    assert "leave.md" in output_of("keys create") and "pay.md" not in output_of("keys create")
    assert "hr/pay.md" in output_of('--key "$HR_KEY"')
    completion = json.loads(output_of("/v1/chat/completions"))
    assert "manager" in completion["choices"][0]["message"]["content"]
    assert re.search(r"(?s)March.*\[1\] hr/bonus\.md", output_of("app.py"))
    assert "complete" in output_of("triton-rag eval").lower()
    rows = (tmp_path / "rag-tutorial/rows.jsonl").read_text().splitlines()
    assert [json.loads(row).get("failure") for row in rows] == [None] * 4
    assert "LLM weights" in output_of("doctor")
    assert (tmp_path / "rag-tutorial/first-backup/keys.json").exists()
    assert 'verdict="supported"' in output_of("/metrics")

"""What `serve` refuses, and that it says why."""

import socket

import pytest

from tests.harness import SAMPLE, Deployment, scripted_llm
from triton_rag.errors import RagError
from triton_rag.evaluation.offline import running_engine
from triton_rag.gpus import visible_gpus
from triton_rag.settings.llm import LlmSettings


def refusal(deployment, *flags):
    done = deployment.run("serve", *flags, check=False)
    assert done.returncode == 1
    return done.stderr.strip().splitlines()[-1]


def test_a_missing_index_is_only_a_warning_since_documents_can_be_put(tmp_path):
    with Deployment(tmp_path, {"llm": scripted_llm(tmp_path), "reranker": {"enabled": False}}) as server:
        assert server.start().healthy()
        assert "run `triton-rag index FOLDER`" in server.log.read_text()
        assert server.search("Anything?").status == 400


def test_a_taken_port(tmp_path):
    deployment = Deployment(tmp_path)
    with socket.create_server(("127.0.0.1", deployment.grpc_port)):
        assert (
            f"port {deployment.grpc_port}: address already in use; choose another with --grpc-port"
            in refusal(deployment)
        )


def test_an_unknown_setting(tmp_path):
    assert "unknown setting llm.slot " in refusal(Deployment(tmp_path, {"llm": {"slot": 1}}))


def test_a_public_address_on_the_wheels_triton(tmp_path):
    assert "security fix" in refusal(Deployment(tmp_path), "--host", "0.0.0.0")


def test_a_gpu_that_is_not_there(tmp_path):
    absent = len(visible_gpus())
    assert f"GPU {absent}" in refusal(Deployment(tmp_path, {"index": {"gpus": [absent]}}))


def test_an_index_from_another_encoder(tmp_path):
    Deployment(tmp_path).run("index", SAMPLE)
    message = refusal(Deployment(tmp_path, {"encoder": {"passage_prefix": "passage: "}}))

    assert "encoder" in message
    assert "triton-rag index" in message


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"fail_while_exists": "/"}, "told not to start"), ({"start_seconds": 600}, "still loading the model")],
)
def test_an_engine_that_fails_or_hangs_at_start(tmp_path, options, cause):
    limit = 1 if "start_seconds" in options else 60
    settings = LlmSettings(**scripted_llm(tmp_path, options=options, start_seconds=limit))
    with pytest.raises(RagError, match=f"did not start: .*{cause}"), running_engine(settings):
        pass


def test_an_engine_that_cannot_load(tmp_path):
    deployment = Deployment(tmp_path, {"llm": scripted_llm(tmp_path, options={"fail_while_exists": "/"})})
    deployment.run("index", SAMPLE)

    assert "engine did not start" in (message := refusal(deployment))
    assert "told not to start" in message

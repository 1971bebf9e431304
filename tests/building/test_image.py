"""What can be checked of the images without building them."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.harness import ROOT
from triton_rag.cli.main import build_parser
from triton_rag.settings.pipeline import load_pipeline

DOCKERFILE = (ROOT / "build/Dockerfile").read_text()


@pytest.mark.parametrize(("target", "engine"), [("cpu", "openvino"), ("vllm", "vllm"), ("trtllm", "trtllm")])
def test_each_target_serves_its_pipeline_as_a_user_with_a_probe(target, engine):
    stage = re.search(rf"(?ms)^FROM \S+ AS {target}$(.*?)(^FROM|\Z)", DOCKERFILE)[1]
    last = dict(re.findall(r"(?m)^([A-Z]+) (.*)", stage))
    assert int(last["USER"].partition(":")[0]) > 0
    assert "build/probe" in last["HEALTHCHECK"]
    assert load_pipeline(build_parser().parse_args(json.loads(last["CMD"])).pipeline).llm.engine == engine
    assert json.loads(last["ENTRYPOINT"])[0] == "/opt/triton-rag/build/entrypoint"
    assert "build/prepare-image" in stage
    # Models and compiled kernels are kept in these.
    variables = dict(pair.split("=") for pair in last["ENV"].split())
    assert all(variables[name].startswith(last["VOLUME"]) for name in ("HOME", "TRITON_RAG_CACHE"))


def test_nvidias_pythonpath_is_cleared_before_anything_is_installed():
    firsts = re.findall(r"(?m)^FROM nvcr\S+ AS \S+\n(?:#.*\n)*(.*)", DOCKERFILE)
    assert firsts == ['ENV PYTHONPATH=""'] * DOCKERFILE.count("FROM nvcr") != []


def test_the_entrypoint_goes_through_nvidias_and_keeps_its_banner_out_of_the_output(tmp_path):
    (nvidia := tmp_path / "nvidia.sh").write_text(
        f'#!/bin/sh\necho Banner $$\nexport TRITON_RAG_HOME={tmp_path}/set\nexec ${{AIP_MODE:+false}} "$@"\n'
    )
    nvidia.chmod(0o755)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "AIP_MODE": "x"}
    command = [ROOT / "build/entrypoint", nvidia, "keys", "create", "--json", "--group", "a $b", "site"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        output, log = process.communicate()
    assert json.loads(output)["groups"] == ["a $b"]
    assert f"Banner {process.pid}" in log and (tmp_path / "set/keys.json").exists()


def test_the_build_context_has_everything_that_the_package_bundles():
    allowed = re.findall(r"(?m)^!([^/\n]+)", (ROOT / ".dockerignore").read_text())
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert {path.partition("/")[0] for path in wheel["force-include"]} <= set(allowed)


def test_the_trtllm_image_has_our_own_pins():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    listed = re.findall(r"(?m)^[a-z].*", (ROOT / "build/trtllm-extras.txt").read_text())
    assert set(listed) <= {*extras["export"], *extras["gpu"]}

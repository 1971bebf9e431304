"""What can be checked of the images without building them."""

import json
import re
import tomllib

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


def test_the_build_context_has_everything_that_the_package_bundles():
    allowed = re.findall(r"(?m)^!([^/\n]+)", (ROOT / ".dockerignore").read_text())
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert {path.partition("/")[0] for path in wheel["force-include"]} <= set(allowed)


def test_the_trtllm_image_has_our_own_pins():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    listed = re.findall(r"(?m)^[a-z].*", (ROOT / "build/trtllm-extras.txt").read_text())
    assert set(listed) <= {*extras["export"], *extras["gpu"]}

"""The conformance suite on the real TensorRT-LLM. docs/tensorrt-llm.md has the command."""

import importlib.metadata
import os

import pytest

from tests.engines.conformance import ModelConformance
from tests.harness import SMALL_LLM
from triton_rag.gpus import visible_gpus
from triton_rag.settings.llm import LlmSettings

VERSION = next((each.version for each in importlib.metadata.distributions(name="tensorrt-llm")), "")
pytestmark = pytest.mark.skipif(not (visible_gpus() and VERSION), reason="needs a GPU and TensorRT-LLM")
removed_in_1_3 = pytest.mark.skipif(VERSION >= "1.3", reason="TensorRT-LLM 1.3 removed this")
MODEL = os.getenv("TEST_LLM", SMALL_LLM)
COMMON = {"engine": "trtllm", "gpus": (0,), "gpu_memory_share": 0.3, "slots": 2, "context_tokens": 2048}


class TestCheckpoint(ModelConformance):
    ignored = ("seed", "penalties") if VERSION < "1.3" else ("seed",)

    @pytest.fixture(scope="class")
    @classmethod
    def settings(cls):
        return LlmSettings(model=MODEL, **COMMON)


@removed_in_1_3
class TestCheckpointWithTheOtherSampler(ModelConformance):
    ignored = ("odds",)

    @pytest.fixture(scope="class")
    @classmethod
    def settings(cls):
        return LlmSettings(model=MODEL, options={"sampler_type": "TRTLLMSampler"}, **COMMON)


@removed_in_1_3
class TestCompiledEngine(ModelConformance):
    @pytest.fixture(scope="class")
    @classmethod
    def settings(cls, tmp_path_factory):
        recipe = tmp_path_factory.mktemp("recipe") / "small.toml"
        recipe.write_text(f'model = "{MODEL}"\nslots = 2\ncontext_tokens = 2048\n')
        return LlmSettings(recipe=str(recipe), **COMMON)

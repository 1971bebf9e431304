"""Needs a GPU and `make install PIPELINE=gpu-vllm`."""

import os

import pytest

from tests.engines.conformance import ModelConformance
from tests.harness import SMALL_LLM
from triton_rag.gpus import visible_gpus
from triton_rag.settings.llm import LlmSettings


@pytest.mark.skipif(not visible_gpus(), reason="needs an NVIDIA GPU")
class TestVllm(ModelConformance):
    @pytest.fixture(scope="class")
    @classmethod
    def settings(cls):
        return LlmSettings(
            engine="vllm",
            model=os.getenv("TEST_LLM", SMALL_LLM),
            gpus=(0,),
            gpu_memory_share=0.1,
            slots=2,
            context_tokens=2048,
            cuda_graphs=False,
        )

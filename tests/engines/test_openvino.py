import pytest

from tests.engines.conformance import ModelConformance
from tests.harness import SMALL_LLM
from triton_rag.settings.llm import LlmSettings


class TestOpenVino(ModelConformance):
    @pytest.fixture(scope="class")
    @classmethod
    def settings(cls):
        return LlmSettings(model=SMALL_LLM, slots=2, context_tokens=2048)

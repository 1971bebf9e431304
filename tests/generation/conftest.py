import pytest

from tests.harness import SMALL_LLM
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.settings.llm import LlmSettings


@pytest.fixture(scope="package")
def chat():
    return ChatFormat(LlmSettings(model=SMALL_LLM))

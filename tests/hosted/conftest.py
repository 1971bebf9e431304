import pytest

from tests.doubles.llm_server import KEY, ScriptedLlmServer


@pytest.fixture(scope="module")
def scripted_llm_server():
    with pytest.MonkeyPatch.context() as patch, ScriptedLlmServer() as server:
        patch.setenv("TEST_LLM_KEY", KEY)
        yield server


@pytest.fixture
def llm(scripted_llm_server):
    scripted_llm_server.requests.clear()
    scripted_llm_server.down, scripted_llm_server.refuse = False, lambda body: None
    return scripted_llm_server

import pytest

from tests.compatibility.own_adapter import ANSWER
from tests.engines.conformance import SCHEMA, answer
from tests.harness import scripted_llm
from triton_rag.engines.interface import Job
from triton_rag.errors import InvalidRequest
from triton_rag.evaluation.offline import running_engine
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.settings.llm import LlmSettings


def test_an_adapter_from_before_schemas_answers_but_is_given_none(tmp_path):
    table = scripted_llm(tmp_path, options={"wait_while_exists": str(tmp_path / "absent")})
    settings = LlmSettings(**table | {"engine": "tests.compatibility.own_adapter:OwnEngine"})
    with running_engine(settings) as engine:
        tokens = answer(engine, Job("plain", [1], 50, top_k=5, frequency_penalty=0.5))
        assert ChatFormat(settings).tokenizer.decode(tokens) == ANSWER
        with pytest.raises(InvalidRequest, match="no guided decoding"):
            answer(engine, Job("guided", [1], 50, json_schema=SCHEMA))

import asyncio
import json
import shutil

from tests.doubles.scripted_engine import script
from tests.engines.jobs import generate_tokens
from tests.harness import SCRIPTED, SMALL_LLM
from triton_rag.engines.interface import Job
from triton_rag.evaluation.offline import running_engine
from triton_rag.models.llm import text_folder
from triton_rag.settings.llm import LlmSettings


def test_generation_stops_on_any_end_token(chat, tmp_path):
    folder = shutil.copytree(text_folder(LlmSettings(model=SMALL_LLM)), tmp_path / "model")
    full_stop = chat.tokenizer.token_to_id(".")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [2, 0, full_stop]}))
    scripts = [script(say="Done", end=0), script(say="Done", end=1), script(say="Done. And more")]
    jobs = [Job(text, chat.encode([("user", text)]), 20) for text in scripts]

    with running_engine(LlmSettings(engine=SCRIPTED, model=str(folder))) as engine:
        answers = asyncio.run(generate_tokens([engine.socket], jobs))

    assert answers == [chat.tokenizer.encode("Done").ids] * 3

"""Makes this process and its children see NVIDIA cards, and TensorRT-LLM with its tools."""

import json
import os
import shutil
from pathlib import Path

import pytest
import tomli_w

from tests.doubles.nvml import pynvml
from tests.harness import ROOT, SMALL_LLM
from triton_rag.models.llm import text_folder
from triton_rag.settings.llm import LlmSettings

DOUBLES = Path(__file__).parent
H100, A100, B200 = ["H100", 80, 80, 9, 0], ["A100", 80, 80, 8, 0], ["B200", 180, 180, 10, 0]
LLAMA_8B = {
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "tie_word_embeddings": False,
}
# As in Llama 3, there are several.
END_IDS = [2, 0, 3]


class GpuMachine:
    def __init__(self, folder, monkeypatch):
        self.folder, self._patch = folder, monkeypatch
        self._text_files = text_folder(LlmSettings(model=SMALL_LLM))
        search_path = [DOUBLES / "nvml", DOUBLES / "trtllm", folder / "site", ROOT]
        self.python_path = os.pathsep.join(map(str, search_path))
        monkeypatch.setenv("PYTHONPATH", self.python_path)
        monkeypatch.setenv("PATH", str(DOUBLES / "trtllm_tools"), prepend=os.pathsep)
        monkeypatch.setenv("TEST_TOOL_LOG", str(folder / "tools.jsonl"))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr("triton_rag.gpus.pynvml", pynvml)
        self._use_own_engine_cache()
        self.plug_in(H100)
        self.install("tensorrt_llm", "1.2.1")
        self.install("tensorrt", "10.14.1")

    def _use_own_engine_cache(self):
        """Exported models are slow to make, so they stay shared."""
        cache = self.folder / "cache"
        cache.mkdir()
        (shared := self._text_files.parents[1] / "models").mkdir(exist_ok=True)
        (cache / "models").symlink_to(shared)
        (cache / "llm").symlink_to(self._text_files.parent)
        self._patch.setenv("TRITON_RAG_CACHE", str(cache))

    def plug_in(self, *cards):
        self._patch.setenv("TEST_GPUS", json.dumps(cards))

    def install(self, name, version):
        if name == "tensorrt_llm":
            self._patch.setenv("TEST_TRTLLM", version)
        (info := self.folder / "site" / f"{name}-0.dist-info").mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")

    def checkpoint(self, name="llama", **config):
        """The 8B model's sizes with a small model's tokenizer, and no weights."""
        folder = self.folder / name
        if not folder.exists():
            shutil.copytree(self._text_files, folder)
            stored = json.loads((folder / "config.json").read_text())
            (folder / "config.json").write_text(json.dumps(stored | LLAMA_8B | config))
            (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": END_IDS}))
        return str(folder)

    def recipe(self, **values):
        script = str(DOUBLES / "trtllm_tools/quantize.py")
        file = self.folder / "recipe.toml"
        file.write_text(tomli_w.dumps({"model": self.checkpoint(), "quantize_script": script, **values}))
        return str(file)

    def pipeline(self, **tables):
        (file := self.folder / "gpu.toml").write_text(tomli_w.dumps(tables))
        return str(file)

    def tool_runs(self):
        log = self.folder / "tools.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def trtllm(**settings):
    return LlmSettings(**{"engine": "trtllm", "gpus": (0,), **settings})


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return GpuMachine(tmp_path, monkeypatch)

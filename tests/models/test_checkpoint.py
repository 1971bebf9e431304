import json
import shutil
import sys

import pytest

from tests.harness import SMALL_LLM
from triton_rag.engines.trtllm.build import loadable_folder
from triton_rag.errors import RagError
from triton_rag.models.cache import Export
from triton_rag.models.checkpoint import readable_by
from triton_rag.models.llm import openvino_export, text_folder, weights_folder
from triton_rag.settings.llm import LlmSettings

SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 1024,
}


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    """A checkpoint's config and tokenizer, as transformers 5 saves them."""
    from transformers import AutoConfig, AutoTokenizer

    source = text_folder(LlmSettings(model=SMALL_LLM))
    AutoConfig.from_pretrained(source).save_pretrained(tmp_path / "model")
    AutoTokenizer.from_pretrained(source).save_pretrained(tmp_path / "model")
    (tmp_path / "model/model.safetensors").write_text("weights")
    monkeypatch.setenv("TRITON_RAG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "model"


@pytest.fixture
def old_python(tmp_path):
    """An interpreter whose transformers is the one in TensorRT-LLM 1.2.1's image."""
    (record := tmp_path / "site/transformers-4.57.3.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: transformers\nVersion: 4.57.3\n")
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nPYTHONPATH={record.parent} {sys.executable} "$@"')
    python.chmod(0o755)
    return str(python)


def config_in(folder):
    return json.loads((folder / "config.json").read_text())


def set_rope(folder, rope):
    (folder / "config.json").write_text(json.dumps(config_in(folder) | {"rope_parameters": rope}))


def test_transformers_5_gets_the_checkpoint_itself(saved):
    assert readable_by(sys.executable, saved) == saved


def test_an_engine_on_transformers_4_gets_the_same_rope_in_its_own_form(saved, old_python):
    from transformers import AutoConfig

    settings = LlmSettings(engine="vllm", model=str(saved), gpus=(0,), python=old_python)
    plain = loadable_folder(settings)
    assert config_in(plain)["rope_theta"] == 100_000 and "rope_scaling" not in config_in(plain)
    assert (plain / "model.safetensors").read_text() == "weights"
    assert "rope_theta" not in config_in(saved)

    set_rope(saved, SCALING | {"rope_theta": 5e5})
    scaled = loadable_folder(settings)
    assert (config_in(scaled)["rope_theta"], config_in(scaled)["rope_scaling"]) == (5e5, SCALING)
    assert AutoConfig.from_pretrained(scaled).rope_parameters == config_in(saved)["rope_parameters"]


def test_rope_for_each_kind_of_layer_is_refused_by_name(saved, old_python):
    set_rope(saved, {"full_attention": {"rope_theta": 1e6}, "sliding_attention": {"rope_theta": 1e4}})

    with pytest.raises(RagError, match=r"rope_parameters .* transformers 4\.57\.3"):
        readable_by(old_python, saved)


@pytest.mark.parametrize(("exporter", "is_redone"), [("4.57.6", True), ("5.15.1", False)])
def test_an_export_that_overlooked_the_rope_parameters_is_redone(saved, monkeypatch, exporter, is_redone):
    settings = LlmSettings(model=str(saved))
    folder = shutil.copytree(saved, openvino_export(settings).folder)
    (folder / "config.json").write_text(json.dumps(config_in(saved) | {"transformers_version": exporter}))
    monkeypatch.setattr(Export, "_run", lambda _, folder: folder.mkdir())

    assert (weights_folder(settings) / "config.json").exists() != is_redone

"""Settings that an engine cannot run are refused before anything loads."""

import pytest

from tests.doubles.gpu_machine import A100, B200, H100, trtllm
from triton_rag.engines.fitness import check_fitness, quantizes_on_load
from triton_rag.errors import RagError
from triton_rag.gpus import visible_gpus
from triton_rag.settings.pipeline import load_pipeline

NGRAM = {"method": "ngram"}


@pytest.mark.parametrize(
    ("pipeline", "llm", "message"),
    [
        ("cpu", {"kv_cache_precision": "fp8"}, "openvino engine has no kv_cache_precision"),
        ("cpu", {"speculation": NGRAM}, "openvino engine has no speculation"),
        ("gpu-trtllm", {"gpus": []}, "needs a GPU"),
        ("gpu-trtllm", {"gpus": [0, 1, 2], "pipeline_parallel": 2}, "must divide"),
        ("gpu-trtllm", {"max_batched_tokens": 128}, "at least slots"),
        ("gpu-trtllm", {"chunked_prefill": False, "max_batched_tokens": 4096}, "at least 8192"),
        ("gpu-trtllm", {"kv_cache_tokens": 1000}, "one whole context"),
        ("gpu-trtllm", {"speculation": {"method": "eagle3"}}, "needs a draft model"),
        ("gpu-trtllm", {"speculation": NGRAM, "gpus": [0, 1], "pipeline_parallel": 2}, "pipeline_parallel"),
        ("gpu-trtllm", {"recipe": "llama-3.2-3b"}, "the recipe builds for meta-llama/Llama-3.2-3B"),
        ("gpu-trtllm", {"recipe": "llama-4"}, "llama-3.1-70b-fp8-tp4"),
        ("gpu-vllm", {"scheduler_policy": "guaranteed_no_evict"}, "always evicts"),
        ("gpu-vllm", {"recipe": "llama-3.1-8b"}, "vllm cannot load"),
        ("gpu-trtllm-native", {"replicas": 2}, "one replica on one GPU"),
        ("gpu-trtllm-native", {"slots": 512}, "at most 256"),
        ("gpu-trtllm-native", {"recipe": "llama-3.1-70b-fp8-tp4"}, "builds for 4 GPUs"),
    ],
)
def test_the_pipeline_file_is_refused(pipeline, llm, message):
    with pytest.raises(RagError, match=message):
        load_pipeline(pipeline, {"llm": llm})


def test_a_pipeline_can_change_engine_by_one_setting():
    assert load_pipeline("gpu-trtllm", {"llm": {"engine": "vllm"}}).llm.engine == "vllm"


@pytest.mark.parametrize(
    ("settings", "config", "message"),
    [
        ({"gpus": (0, 1, 2)}, {}, "32 attention heads and 8 KV heads"),
        ({"gpus": (0, 1)}, {"num_attention_heads": 6, "num_key_value_heads": 3}, "3 KV heads"),
        ({"gpus": (0, 1), "pipeline_parallel": 2}, {"num_hidden_layers": 1}, "only 1 layers"),
        ({"precision": "fp8"}, {}, "stored as bf16.*llm.recipe"),
        ({"precision": "nvfp4", "engine": "vllm"}, {}, "stored as bf16"),
        ({}, {"quantization_config": {"quant_algo": "NVFP4"}}, "Blackwell.*H100"),
        ({}, {"quantization_config": {"quant_algo": "W8A8_SQ_PER_CHANNEL"}}, "only as a compiled engine"),
        ({"engine": "trtllm-native"}, {}, "only compiled engines"),
        ({"tokenizer": "other/model"}, {}, "only for an engine folder"),
    ],
)
def test_the_model_is_refused(machine, settings, config, message):
    with pytest.raises(RagError, match=message):
        check_fitness(trtllm(model=machine.checkpoint(**config), **settings), visible_gpus())


@pytest.mark.parametrize(("precision", "too_old", "fits"), [("fp8", A100, H100), ("nvfp4", H100, B200)])
def test_precision_needs_its_generation_on_every_card(machine, precision, too_old, fits):
    settings = trtllm(recipe=machine.recipe(precision=precision, tensor_parallel=2), gpus=(0, 2))
    machine.plug_in(fits, too_old, fits)
    check_fitness(settings, visible_gpus())
    machine.plug_in(fits, fits, too_old)
    with pytest.raises(RagError, match=f"GPU 2 is a {too_old[0]}"):
        check_fitness(settings, visible_gpus())


def test_a_compiled_engine_cannot_speculate(machine):
    with pytest.raises(RagError, match="need a checkpoint"):
        check_fitness(trtllm(recipe=machine.recipe(), speculation=NGRAM), [])


def test_vllm_quantizes_only_what_is_not_quantized_yet(machine):
    machine.plug_in(A100)
    stored = machine.checkpoint("stored", quantization_config={"quant_method": "fp8"})
    for model, quantizes in ((machine.checkpoint(), True), (stored, False)):
        settings = trtllm(engine="vllm", model=model, precision="fp8")
        check_fitness(settings, visible_gpus())
        assert quantizes_on_load(settings) == quantizes

"""Turns the [llm] settings into the arguments of TensorRT-LLM's `LLM`."""

from typing import Any

from tensorrt_llm import llmapi

from triton_rag.engines.interface import FREE_MEMORY_FRACTION, EngineConfig


def llm_arguments(config: EngineConfig) -> dict[str, Any]:
    own = _engine_arguments(config) if config.compiled else _pytorch_arguments(config)
    return _common_arguments(config) | own | config.settings["options"]


def _common_arguments(config: EngineConfig) -> dict[str, Any]:
    settings = config.settings
    policy = (settings["scheduler_policy"] or "guaranteed_no_evict").upper()
    cache = llmapi.KvCacheConfig(
        enable_block_reuse=settings["prefix_caching"],
        # TensorRT-LLM's fraction is of the memory that happens to be free, so we give our share as a number
        # of tokens.
        max_tokens=config.kv_cache_tokens,
        free_gpu_memory_fraction=FREE_MEMORY_FRACTION
        if config.kv_cache_tokens
        else settings["gpu_memory_share"],
        # An engine's cache has the type that it was built with.
        dtype="auto" if config.compiled else settings["kv_cache_precision"],
    )
    return {
        "model": config.model_folder,
        # Only guided decoding uses the tokenizer.
        "tokenizer": config.tokenizer_folder,
        "guided_decoding_backend": "xgrammar",
        "tensor_parallel_size": config.tensor_parallel,
        "pipeline_parallel_size": settings["pipeline_parallel"],
        "max_batch_size": settings["slots"],
        "max_num_tokens": settings["max_batched_tokens"],
        "enable_chunked_prefill": settings["chunked_prefill"],
        "kv_cache_config": cache,
        "scheduler_config": llmapi.SchedulerConfig(
            capacity_scheduler_policy=llmapi.CapacitySchedulerPolicy[policy]
        ),
    }


def _engine_arguments(config: EngineConfig) -> dict[str, Any]:
    graphs = llmapi.ExtendedRuntimePerfKnobConfig(
        cuda_graph_mode=True, cuda_graph_cache_size=config.settings["slots"]
    )
    return {
        "extended_runtime_perf_knob_config": graphs if config.settings["cuda_graphs"] else None,
        # An engine works out a token's odds from these.
        "gather_generation_logits": True,
    }


def _pytorch_arguments(config: EngineConfig) -> dict[str, Any]:
    settings = config.settings
    # Padding lets a few graphs serve every batch size.
    graphs = llmapi.CudaGraphConfig(max_batch_size=settings["slots"], enable_padding=True)
    drafter = _speculation(config)
    return {
        "max_seq_len": config.context_tokens,
        "max_input_len": config.context_tokens,
        "load_format": "dummy" if settings["random_weights"] else "auto",
        "cuda_graph_config": graphs if settings["cuda_graphs"] else None,
        "speculative_config": drafter,
        # Only a drafter that is fused with the LLM works with the overlap scheduler.
        "disable_overlap_scheduler": bool(drafter) and drafter.decoding_type != "Eagle3",
        "enable_iter_perf_stats": True,
    }


def _speculation(config: EngineConfig) -> Any:
    if not (speculation := config.settings["speculation"]):
        return None
    if speculation["method"] == "eagle3":
        head = {"max_draft_len": speculation["draft_tokens"], "speculative_model": config.draft_folder}
        # Fused with the LLM, it ignores a request's temperature in 1.2.1. In 1.3 it is always fused.
        if "eagle3_one_model" in llmapi.EagleDecodingConfig.model_fields:
            return llmapi.EagleDecodingConfig(**head, eagle3_one_model=False)
        return llmapi.Eagle3DecodingConfig(**head, enable_penalty=True)
    # With a public pool, one user's text would shape the timing of another's answer.
    return llmapi.NGramDecodingConfig(
        max_draft_len=speculation["draft_tokens"],
        max_matching_ngram_size=speculation["ngram_size"],
        is_public_pool=False,
    )

"""Refuses, before any weights load, settings that this model or these cards cannot run."""

import contextlib
from collections.abc import Iterator
from typing import Any

from triton_rag.engines.environment import library_versions
from triton_rag.errors import RagError
from triton_rag.gpus import Gpu
from triton_rag.models.llm import engine_limits
from triton_rag.models.shape import Shape, read_shape
from triton_rag.settings.llm import LlmSettings

# TensorRT-LLM's oldest card for each precision. vLLM has slower kernels for older ones.
_GENERATIONS = {"fp8": ((8, 9), "Ada, Hopper"), "nvfp4": ((10, 0), "Blackwell")}
_OLDEST = ((8, 0), "Ampere")
AWQ_BLOCK = 128


def is_compiled(settings: LlmSettings) -> bool:
    return bool(settings.recipe or engine_limits(settings.model))


def quantizes_on_load(settings: LlmSettings) -> bool:
    if settings.engine != "vllm" or settings.precision != "fp8":
        return False
    shape = read_shape(settings)
    return shape is None or shape.precision == "bf16"


def check_fitness(settings: LlmSettings, cards: list[Gpu]) -> None:
    """Raises if the settings cannot run.

    Missing cards are not checked, so that a model can be prepared on another machine.
    """
    if settings.is_local and (problem := next(_problems(settings, cards), None)):
        raise RagError(problem)


def _problems(settings: LlmSettings, cards: list[Gpu]) -> Iterator[str]:
    yield from _form_problems(settings)
    yield from _removed_features(settings)
    if not settings.gpus or not (shape := read_shape(settings)):
        return
    yield from _precision_problems(settings, shape)
    yield from _parallelism_problems(settings, shape)
    if limits := engine_limits(settings.model):
        yield from _engine_problems(settings, shape, limits)
    precision = settings.precision or shape.precision
    needed, generation = _GENERATIONS.get(precision, _OLDEST)
    for gpu, card in enumerate(cards):
        if settings.is_trtllm and gpu in settings.gpus and card.compute_capability < needed:
            yield (
                f"{precision} needs compute capability {needed[0]}.{needed[1]} ({generation} or newer), but "
                f"GPU {gpu} is a {card.name} with {card.capability_text}; choose another precision or card"
            )


def _form_problems(settings: LlmSettings) -> Iterator[str]:
    compiled = is_compiled(settings)
    if compiled and not settings.is_trtllm:
        yield f'{settings.model} is a TensorRT engine; set llm.engine = "trtllm", or name a checkpoint'
    if settings.is_native and not compiled:
        yield "the native backend loads only compiled engines; set llm.recipe, or name an engine folder"
    if compiled and (settings.speculation or settings.random_weights):
        yield "llm.speculation and llm.random_weights need a checkpoint, not a compiled engine; remove them"
    if settings.tokenizer and not engine_limits(settings.model):
        yield "llm.tokenizer is only for an engine folder, since a checkpoint has its own; remove it"


def _removed_features(settings: LlmSettings) -> Iterator[str]:
    if settings.is_trtllm and is_compiled(settings):
        gone = "compiled engines, trtllm-build and the native backend"
        cure = 'use 1.2.1, or engine = "trtllm" with a checkpoint and no llm.recipe'
    elif settings.is_trtllm and "sampler_type" in settings.options:
        gone, cure = "sampler_type", "its one sampler applies the penalties, so take it out of llm.options"
    else:
        return
    # A model can be prepared on a machine without the library.
    with contextlib.suppress(RagError):
        version = library_versions(settings)["tensorrt-llm"]
        if tuple(map(int, version.split(".")[:2])) >= (1, 3):
            yield f"TensorRT-LLM is {version}, and 1.3 removed {gone}; {cure}"


def _precision_problems(settings: LlmSettings, shape: Shape) -> Iterator[str]:
    if settings.recipe:
        if shape.precision != "bf16" or shape.parallelism:
            yield f"a recipe needs a 16-bit checkpoint, which {settings.model} is not; remove llm.recipe"
    elif settings.precision not in (None, shape.precision) and not quantizes_on_load(settings):
        other_way = ", or set llm.recipe" if settings.is_trtllm else ""
        yield (
            f"{settings.model} is stored as {shape.precision}, which {settings.engine} cannot load as "
            f"{settings.precision}; name a checkpoint in that precision{other_way}"
        )
    elif settings.is_trtllm and shape.precision == "int8_sq" and not shape.parallelism:
        yield "TensorRT-LLM runs INT8 SmoothQuant only as a compiled engine; set llm.recipe"


def _parallelism_problems(settings: LlmSettings, shape: Shape) -> Iterator[str]:
    cards = settings.tensor_parallel
    if shape.heads % cards or (shape.kv_heads % cards and cards % shape.kv_heads):
        yield (
            f"{settings.model} has {shape.heads} attention heads and {shape.kv_heads} KV heads, which cannot "
            f"be split over {cards} GPUs; use another number of GPUs, or pipeline_parallel"
        )
    if settings.pipeline_parallel > shape.layers:
        yield f"{settings.model} has only {shape.layers} layers; lower pipeline_parallel"
    widths = (shape.intermediate, shape.heads * shape.head_size)
    if settings.recipe and settings.precision == "int4_awq" and any(w % (cards * AWQ_BLOCK) for w in widths):
        yield (
            f"{settings.model} does not split into AWQ blocks of {AWQ_BLOCK} on {cards} GPUs; "
            "change the recipe's precision or tensor_parallel"
        )


def _engine_problems(settings: LlmSettings, shape: Shape, limits: dict[str, Any]) -> Iterator[str]:
    built = f"the engine in {settings.model} was built"
    if shape.parallelism and shape.parallelism != (settings.tensor_parallel, settings.pipeline_parallel):
        tensor, stages = shape.parallelism
        yield f"{built} for {tensor * stages} GPUs in {stages} stages; match gpus and pipeline_parallel"
    for ours, theirs in (("slots", "max_batch_size"), ("max_batched_tokens", "max_num_tokens")):
        if limits.get(theirs) and getattr(settings, ours) > limits[theirs]:
            yield f"{built} with {theirs} {limits[theirs]}; lower llm.{ours} to that"
    if settings.kv_cache_precision == "fp8" and not shape.fp8_cache:
        yield f"{built} without an FP8 KV cache; remove llm.kv_cache_precision"
    paged = limits.get("plugin_config", {}).get("use_paged_context_fmha", True)
    if not paged and (settings.prefix_caching or settings.chunked_prefill):
        yield f"{built} without use_paged_context_fmha; turn off llm.prefix_caching and llm.chunked_prefill"

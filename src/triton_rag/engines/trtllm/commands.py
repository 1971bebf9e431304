"""Writes the two commands that turn a checkpoint into an engine."""

from pathlib import Path

from triton_rag.engines.fitness import AWQ_BLOCK
from triton_rag.settings.recipe import Recipe

# FP8 does best on TensorRT's own kernels.
_GEMM_PLUGINS = {"bf16": "auto", "fp8": "disable", "nvfp4": "nvfp4", "int4_awq": "auto", "int8_sq": "auto"}


def quantize_command(recipe: Recipe, python: str, source: str, target: Path) -> list[str]:
    """Returns the command that quantizes a checkpoint. For bf16 it only converts and splits the weights."""
    flags: dict[str, object] = {
        "model_dir": source,
        "output_dir": target,
        "dtype": "bfloat16",
        "qformat": "full_prec" if recipe.precision == "bf16" else recipe.precision,
        "tp_size": recipe.tensor_parallel,
        "pp_size": recipe.pipeline_parallel,
    }
    if recipe.precision != "bf16":
        flags |= {"calib_dataset": recipe.calibration_data, "calib_size": recipe.calibration_samples}
    if recipe.precision == "int4_awq":
        flags["awq_block_size"] = AWQ_BLOCK
    if recipe.kv_cache_precision == "fp8":
        flags["kv_cache_dtype"] = "fp8"
    return [python, recipe.quantize_script, *_spelled(flags)]


def compile_command(recipe: Recipe, source: Path, target: Path) -> list[str]:
    flags: dict[str, object] = {
        "checkpoint_dir": source,
        "output_dir": target,
        "max_batch_size": recipe.slots,
        "max_input_len": recipe.context_tokens,
        "max_seq_len": recipe.context_tokens,
        "max_num_tokens": recipe.max_batched_tokens,
        "gemm_plugin": _GEMM_PLUGINS[recipe.precision],
        # Block reuse and chunked prefill need it.
        "use_paged_context_fmha": "enable",
        "workers": recipe.gpu_count,
    }
    return ["trtllm-build", *_spelled(flags)]


def _spelled(flags: dict[str, object]) -> list[str]:
    return [word for name, value in flags.items() for word in (f"--{name}", str(value))]

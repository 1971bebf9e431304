"""Stand-ins for quantize.py and trtllm-build, with their flags and legal values. They write empty weights.

Each run is noted in $TEST_TOOL_LOG. $TEST_TOOL_FAULT is `quantize`, `build`, `lose-rank` or `hang`.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path

_ALGORITHMS = {
    "full_prec": None,
    "fp8": "FP8",
    "nvfp4": "NVFP4",
    "int4_awq": "W4A16_AWQ",
    "int8_sq": "W8A8_SQ_PER_CHANNEL",
}
_FAULT = os.getenv("TEST_TOOL_FAULT")


def _parse(name, folders, numbers, choices):
    parser = argparse.ArgumentParser(name, allow_abbrev=False)
    for flag in folders:
        parser.add_argument(f"--{flag}", type=Path)
    for flag, default in numbers.items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    for flag, values in choices.items():
        parser.add_argument(f"--{flag}", choices=values)
    flags = parser.parse_args()
    with Path(os.environ["TEST_TOOL_LOG"]).open("a") as log:
        entry = {"tool": name, "cards": os.getenv("CUDA_VISIBLE_DEVICES"), **vars(flags)}
        print(json.dumps(entry, default=str), file=log)
    print(f"{name} is working")
    return flags


def _write(name, folder, config, ranks, suffix):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    for rank in range(ranks - (_FAULT == "lose-rank" and name == "build")):
        (folder / f"rank{rank}.{suffix}").touch()
    time.sleep(600 if _FAULT == "hang" and name == "build" else 0)
    sys.exit(name == _FAULT)


def quantize():
    flags = _parse(
        "quantize",
        ["model_dir", "output_dir", "calib_dataset"],
        {"tp_size": 1, "pp_size": 1, "calib_size": 512, "awq_block_size": 128},
        {
            "dtype": ["auto", "float16", "bfloat16"],
            "qformat": list(_ALGORITHMS),
            "kv_cache_dtype": ["int8", "fp8"],
        },
    )
    config = json.loads((flags.model_dir / "config.json").read_text())
    config["mapping"] = {"tp_size": flags.tp_size, "pp_size": flags.pp_size}
    cache = flags.kv_cache_dtype and flags.kv_cache_dtype.upper()
    config["quantization"] = {"quant_algo": _ALGORITHMS[flags.qformat], "kv_cache_quant_algo": cache}
    _write("quantize", flags.output_dir, config, flags.tp_size * flags.pp_size, "safetensors")


def build():
    sizes = {"max_batch_size": 2048, "max_input_len": 1024, "max_seq_len": None, "max_num_tokens": 8192}
    flags = _parse(
        "build",
        ["checkpoint_dir", "output_dir"],
        {**sizes, "workers": 1},
        {
            "gemm_plugin": ["auto", "float16", "float32", "bfloat16", "int32", "fp8", "nvfp4", "disable"],
            "use_paged_context_fmha": ["enable", "disable"],
        },
    )
    model = json.loads((flags.checkpoint_dir / "config.json").read_text())
    limits = {name: getattr(flags, name) for name in sizes}
    config = {"version": "1.2.1", "pretrained_config": model, "build_config": limits}
    _write(
        "build", flags.output_dir, config, model["mapping"]["tp_size"] * model["mapping"]["pp_size"], "engine"
    )

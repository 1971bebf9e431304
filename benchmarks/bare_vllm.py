"""Gives the prompts of a `bench` run to vLLM's own offline API, with none of our code in between.

It checks that the report's bare engine, which is reached over our socket, is not slowed by that.
Usage, in vLLM's environment: python benchmarks/bare_vllm.py bench-results
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ["VLLM_NO_USAGE_STATS"] = "1"

from vllm import LLM, SamplingParams


def main(results: Path) -> None:
    report = json.loads((results / "report.json").read_bytes())
    prompts = [{"prompt_token_ids": ids} for ids in json.loads((results / "prompts.json").read_bytes())]
    settings = report["llm"]
    llm = LLM(
        settings["model"],
        load_format="dummy" if settings["random_weights"] else "auto",
        skip_tokenizer_init=True,
        max_model_len=settings["context_tokens"],
        max_num_seqs=settings["slots"],
        max_num_batched_tokens=settings["max_batched_tokens"],
        enable_prefix_caching=settings["prefix_caching"],
        gpu_memory_utilization=settings["gpu_memory_share"],
    )
    sampling = SamplingParams(
        max_tokens=report["max_tokens"], temperature=0, ignore_eos=True, detokenize=False
    )
    llm.generate(prompts[: report["clients"]], sampling, use_tqdm=False)
    llm.reset_prefix_cache()
    began = time.monotonic()
    llm.generate(prompts, sampling, use_tqdm=False)
    rate = len(prompts) / (time.monotonic() - began)
    print(
        f"vLLM alone: {rate:.1f} requests/s; triton-rag reached {report['requests_per_s'] / rate:.3f} of that"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

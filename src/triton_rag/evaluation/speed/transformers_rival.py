"""Times transformers' `generate`, one prompt at a time. It runs by path, in the engine's environment."""

import json
import sys
import time
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM


def main(task: dict[str, Any]) -> list[float]:
    device = "cpu" if task["gpu"] is None else f"cuda:{task['gpu']}"
    dtype = torch.float32 if task["gpu"] is None else torch.bfloat16
    if task["random_weights"]:
        with torch.device(device):
            model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(task["model"]), dtype=dtype)
    else:
        model = AutoModelForCausalLM.from_pretrained(task["model"], dtype=dtype).to(device)
    model.eval()
    # cuDNN plans anew for each sequence length, which would slow every token of so short a run.
    torch.backends.cuda.enable_cudnn_sdp(False)

    def seconds_to_generate(prompt: list[int], tokens: int) -> float:
        began, ids = time.monotonic(), torch.tensor([prompt], device=device)
        length = {"min_new_tokens": tokens, "max_new_tokens": tokens}
        model.generate(
            ids, attention_mask=torch.ones_like(ids), do_sample=False, pad_token_id=0, **length
        ).tolist()
        return time.monotonic() - began

    seconds_to_generate(task["prompts"][0][:64], 4)
    return [seconds_to_generate(prompt, task["max_tokens"]) for prompt in task["prompts"]]


if __name__ == "__main__":
    print(json.dumps(main(json.load(sys.stdin))))

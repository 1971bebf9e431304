"""Runs the slowest rival, transformers' `generate`, in the engine's environment."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from triton_rag.engines.supervisor import engine_python
from triton_rag.errors import RagError
from triton_rag.models import hub
from triton_rag.models.llm import text_folder
from triton_rag.settings.llm import LlmSettings


def run_transformers(settings: LlmSettings, prompts: Sequence[list[int]], max_tokens: int) -> dict[str, Any]:
    model = (
        text_folder(settings) if settings.random_weights else hub.download(settings.model, settings.revision)
    )
    task = {
        "model": str(model),
        "random_weights": settings.random_weights,
        "gpu": next(iter(settings.gpus), None),
        "prompts": prompts,
        "max_tokens": max_tokens,
    }
    command = [engine_python(settings), "-P", str(Path(__file__).with_name("transformers_rival.py"))]
    done = subprocess.run(command, input=json.dumps(task), capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise RagError(f"the run on transformers failed: {cause}; pass --no-transformers to leave it out")
    seconds = json.loads(done.stdout.splitlines()[-1])
    return {
        "requests": len(seconds),
        "requests_per_s": 1 / mean(seconds),
        "tokens_per_s": max_tokens / mean(seconds),
        "mean_prompt_tokens": mean(map(len, prompts)),
    }

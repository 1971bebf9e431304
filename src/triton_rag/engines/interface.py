"""What an engine adapter provides. Prompts and answers are token ids; adapters never see text."""

import importlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

ADAPTERS = {
    "openvino": "triton_rag.engines.openvino_adapter:OpenVinoEngine",
    "vllm": "triton_rag.engines.vllm_adapter:VllmEngine",
    "trtllm": "triton_rag.engines.trtllm.adapter:TrtLlmEngine",
    # Triton itself serves this one. With no server, as in `eval`, the adapter loads the same engine.
    "trtllm-native": "triton_rag.engines.trtllm.adapter:TrtLlmEngine",
}
# Of a card's free memory, the most that TensorRT-LLM's cache may take when its size is also given in tokens.
FREE_MEMORY_FRACTION = 0.95


@dataclass(frozen=True)
class EngineConfig:
    model_folder: str
    context_tokens: int
    # Generation ends on any of these.
    end_ids: list[int]
    gpu_count: int
    # The pipeline's [llm] table, as plain values.
    settings: dict[str, Any]
    # The folder holds a TensorRT engine, not a checkpoint.
    compiled: bool = False
    # The checkpoint has 16-bit weights, and `precision` asks for FP8.
    quantize_on_load: bool = False
    # What fits in `gpu_memory_share`, within `kv_cache_tokens`. None if neither is known.
    kv_cache_tokens: int | None = None
    # A local copy of `speculation.model`.
    draft_folder: str | None = None
    stage_file: str | None = None

    @property
    def tensor_parallel(self) -> int:
        return self.gpu_count // self.settings["pipeline_parallel"]

    def report_stage(self, stage: str) -> None:
        """If the start hangs, the error names the last stage that was reported."""
        if self.stage_file:
            Path(self.stage_file).write_text(stage, encoding="utf-8")


@dataclass(frozen=True)
class Job:
    id: str
    prompt_ids: list[int]
    max_tokens: int
    # 0 is greedy.
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int | None = None


@dataclass(frozen=True)
class EngineStats:
    """None marks a figure that the engine does not report. Token counts run from its start."""

    kv_cache_used: float | None = None
    prefix_query_tokens: int | None = None
    prefix_hit_tokens: int | None = None
    # The cache's size.
    kv_cache_tokens: int | None = None
    # Proposed by speculation, and kept.
    draft_tokens: int | None = None
    accepted_draft_tokens: int | None = None


class Engine(Protocol):
    """Every method is called on one event loop."""

    def __init__(self, config: EngineConfig) -> None: ...

    async def start(self) -> None: ...

    def generate(self, job: Job) -> AsyncIterator[list[int]]:
        """Yields the new tokens of each step, which may include the end token. Jobs run concurrently.

        Raises `EngineDied` if no job can run any more; any other exception fails this job alone.
        """
        ...

    async def abort(self, job_id: str) -> None:
        """Frees a job whose stream was abandoned. An unknown or finished job is ignored."""

    async def stats(self) -> EngineStats:
        """Raises `EngineDied` if no job can run any more."""
        ...

    async def stop(self) -> None: ...


class EngineDied(Exception):
    """Only a new engine process can serve again."""


def create_engine(config: EngineConfig) -> Engine:
    name = config.settings["engine"]
    module, _, attribute = ADAPTERS.get(name, name).partition(":")
    config.report_stage("importing its library")
    engine: Engine = getattr(importlib.import_module(module), attribute)(config)
    config.report_stage("loading the weights")
    return engine

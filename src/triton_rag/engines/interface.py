"""What an engine adapter provides. Prompts and answers are token ids; adapters never see text."""

import importlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Protocol

ADAPTERS = {
    "openvino": "triton_rag.engines.openvino_adapter:OpenVinoEngine",
    "vllm": "triton_rag.engines.vllm_adapter:VllmEngine",
}


@dataclass(frozen=True)
class EngineConfig:
    model_folder: str
    context_tokens: int
    # Generation ends on any of these.
    end_ids: list[int]
    gpu_count: int
    # The pipeline's [llm] table, as plain values.
    settings: dict[str, Any]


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
    engine: Engine = getattr(importlib.import_module(module), attribute)(config)
    return engine

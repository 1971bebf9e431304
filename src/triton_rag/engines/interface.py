"""Defines what an engine adapter provides. Prompts and answers are token ids; adapters never see text."""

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
# The largest share of a card's free memory that TensorRT-LLM's cache may take, when its size is also given in
# tokens.
FREE_MEMORY_FRACTION = 0.95
# How many of the likeliest next tokens have their odds reported. OpenAI and vLLM allow no more.
LIKELIEST_TOKENS = 20


@dataclass(frozen=True)
class EngineConfig:
    model_folder: str
    context_tokens: int
    # Generation ends on any of these tokens.
    end_ids: list[int]
    gpu_count: int
    # The pipeline's [llm] table, as plain values.
    settings: dict[str, Any]
    # Whether the folder holds a TensorRT engine, and not a checkpoint.
    compiled: bool = False
    # True if the checkpoint has 16-bit weights, and `precision` asks for FP8.
    quantize_on_load: bool = False
    # The tokens that fit in `gpu_memory_share`, capped by `llm.kv_cache_tokens`. None if neither is known.
    kv_cache_tokens: int | None = None
    # A local copy of `speculation.model`.
    draft_folder: str | None = None
    stage_file: str | None = None
    # Has the tokenizer, whose vocabulary guided decoding needs.
    tokenizer_folder: str | None = None

    @property
    def tensor_parallel(self) -> int:
        return self.gpu_count // self.settings["pipeline_parallel"]

    def report_stage(self, stage: str) -> None:
        """Records how far the start has come. If it hangs, the error names the last stage."""
        if self.stage_file:
            Path(self.stage_file).write_text(stage, encoding="utf-8")


@dataclass(frozen=True)
class Job:
    id: str
    prompt_ids: list[int]
    max_tokens: int
    # A temperature of 0 means greedy decoding.
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int | None = None
    # 0 allows every token.
    top_k: int = 0
    # The first two count only the answer's tokens, and the third the prompt's too.
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    repetition_penalty: float = 1.0
    # JSON text. Only an adapter with `guided_decoding = True` is given one.
    json_schema: str | None = None


@dataclass(frozen=True)
class EngineStats:
    """An engine's own figures.

    None means that it does not report that one. Token counts are totals since the engine started.
    """

    kv_cache_used: float | None = None
    prefix_query_tokens: int | None = None
    prefix_hit_tokens: int | None = None
    # The size of the KV cache.
    kv_cache_tokens: int | None = None
    # How many tokens speculation proposed, and how many of them were kept.
    draft_tokens: int | None = None
    accepted_draft_tokens: int | None = None


class Engine(Protocol):
    """The interface of an engine adapter. Every method is called on the same event loop.

    An adapter may also have `async def next_tokens(self, job) -> dict[int, float]`, which maps each of the
    `LIKELIEST_TOKENS` tokens that may follow the prompt to its log probability. It is aborted like any job.
    """

    def __init__(self, config: EngineConfig) -> None: ...

    async def start(self) -> None: ...

    def generate(self, job: Job) -> AsyncIterator[list[int]]:
        """Yields the new tokens of each step, which may include the end token. Jobs run concurrently.

        Raises `EngineDied` if no job can run any more, and `SchemaRejected` for a schema that it cannot
        follow. Any other exception fails this job alone.
        """
        ...

    async def abort(self, job_id: str) -> None:
        """Frees a job whose stream was abandoned. An unknown or finished job is ignored."""

    async def stats(self) -> EngineStats:
        """Returns the engine's current figures. Raises `EngineDied` if no job can run any more."""
        ...

    async def stop(self) -> None: ...


class EngineDied(Exception):
    """The engine cannot run any more jobs, so its process has to be restarted."""


class SchemaRejected(Exception):
    """The engine cannot turn a job's schema into a grammar, which is the caller's to mend."""


def follows_schemas(engine: Engine) -> bool:
    """An adapter that does not say so would ignore a schema, and answer in prose."""
    return getattr(engine, "guided_decoding", False)


def create_engine(config: EngineConfig) -> Engine:
    name = config.settings["engine"]
    module, _, attribute = ADAPTERS.get(name, name).partition(":")
    config.report_stage("importing its library")
    engine: Engine = getattr(importlib.import_module(module), attribute)(config)
    config.report_stage("loading the weights")
    return engine

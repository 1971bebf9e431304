"""vLLM's asynchronous engine, on NVIDIA GPUs."""

from collections.abc import AsyncIterator
from typing import Any

import torch
from vllm import AsyncEngineArgs, SamplingParams
from vllm.inputs import tokens_input
from vllm.sampling_params import RequestOutputKind
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError
from vllm.v1.metrics.loggers import StatLoggerBase

from triton_rag.engines.interface import EngineConfig, EngineDied, EngineStats, Job

# vLLM keeps seeds in signed 64-bit tensors.
_SEED_RANGE = 2**63


class _CacheStats(StatLoggerBase):
    def __init__(self) -> None:
        self.used, self.queries, self.hits = 0.0, 0, 0

    def record(self, scheduler_stats: Any, *_: Any, **__: Any) -> None:
        if scheduler_stats is not None:
            self.used = scheduler_stats.kv_cache_usage
            self.queries += scheduler_stats.prefix_cache_stats.queries
            self.hits += scheduler_stats.prefix_cache_stats.hits

    def log_engine_initialized(self) -> None:
        pass


class VllmEngine:
    def __init__(self, config: EngineConfig) -> None:
        self._config = config
        self._cache = _CacheStats()
        self._llm: Any = None

    async def start(self) -> None:
        if torch.cuda.device_count() < self._config.gpu_count:
            raise RuntimeError(f"llm.gpus asks for {self._config.gpu_count} GPUs, and CUDA cannot use them")
        arguments = AsyncEngineArgs(**self._arguments())
        self._llm = AsyncLLM.from_engine_args(arguments, stat_loggers=[lambda *_, **__: self._cache])

    async def generate(self, job: Job) -> AsyncIterator[list[int]]:
        sampling = SamplingParams(
            max_tokens=job.max_tokens,
            temperature=job.temperature,
            top_p=job.top_p,
            seed=None if job.seed is None else job.seed % _SEED_RANGE,
            stop_token_ids=list(self._config.end_ids),
            ignore_eos=True,
            detokenize=False,
            output_kind=RequestOutputKind.DELTA,
        )
        try:
            async for output in self._llm.generate(tokens_input(job.prompt_ids), sampling, job.id):
                yield list(output.outputs[0].token_ids)
        except EngineDeadError as error:
            raise EngineDied(str(error)) from error

    async def abort(self, job_id: str) -> None:
        if not self._llm.errored:
            await self._llm.abort(job_id)

    async def stats(self) -> EngineStats:
        if self._llm.errored:
            raise EngineDied("vLLM's core process has stopped")
        return EngineStats(self._cache.used, self._cache.queries, self._cache.hits)

    async def stop(self) -> None:
        if self._llm is not None:
            self._llm.shutdown()

    def _arguments(self) -> dict[str, Any]:
        settings = self._config.settings
        return {
            "model": self._config.model_folder,
            "skip_tokenizer_init": True,
            "load_format": "dummy" if settings["random_weights"] else "auto",
            "max_model_len": self._config.context_tokens,
            "max_num_seqs": settings["slots"],
            "max_num_batched_tokens": settings["max_batched_tokens"],
            "enable_prefix_caching": settings["prefix_caching"],
            "gpu_memory_utilization": settings["gpu_memory_share"],
            "tensor_parallel_size": self._config.gpu_count,
            "disable_log_stats": True,
            **settings["options"],
        }

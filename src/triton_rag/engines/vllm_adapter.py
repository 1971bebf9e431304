"""The adapter for vLLM's asynchronous engine, on NVIDIA GPUs. It follows versions 0.22 and 0.36."""

import math
from collections.abc import AsyncIterator
from typing import Any

import torch
from vllm import AsyncEngineArgs, SamplingParams
from vllm.config import StructuredOutputsConfig
from vllm.exceptions import VLLMValidationError
from vllm.inputs import tokens_input
from vllm.sampling_params import RequestOutputKind, StructuredOutputsParams
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError
from vllm.v1.metrics.loggers import StatLoggerBase

from triton_rag.engines.interface import (
    LIKELIEST_TOKENS,
    EngineConfig,
    EngineDied,
    EngineStats,
    Job,
    SchemaRejected,
)

# vLLM keeps seeds in signed 64-bit tensors.
_SEED_RANGE = 2**63
_BLOCK_TOKENS = 16
# The tokens in a step that get a CUDA graph. vLLM stops at 512, so a lone prompt's kernels would be launched
# one by one, which takes longer than running them.
_GRAPH_TOKENS = [1, 2, 4, *range(8, 256, 8), *range(256, 512, 32), *range(512, 2049, 64)]


class _CacheStats(StatLoggerBase):
    def __init__(self) -> None:
        self.used, self.queries, self.hits = 0.0, 0, 0
        self.drafted, self.accepted = 0, 0

    def record(self, scheduler_stats: Any, *_: Any, **__: Any) -> None:
        if scheduler_stats is not None:
            self.used = scheduler_stats.kv_cache_usage
            self.queries += scheduler_stats.prefix_cache_stats.queries
            self.hits += scheduler_stats.prefix_cache_stats.hits
            if drafts := scheduler_stats.spec_decoding_stats:
                self.drafted += drafts.num_draft_tokens
                self.accepted += drafts.num_accepted_tokens

    def log_engine_initialized(self) -> None:
        pass


class VllmEngine:
    guided_decoding = True

    def __init__(self, config: EngineConfig) -> None:
        self._config = config
        self._cache = _CacheStats()
        self._llm: Any = None

    async def start(self) -> None:
        if torch.cuda.device_count() < self._config.gpu_count:
            raise RuntimeError(f"llm.gpus asks for {self._config.gpu_count} GPUs, and CUDA cannot use them")
        arguments = AsyncEngineArgs(**self._arguments())
        self._config.report_stage(f"starting its workers on {self._config.gpu_count} GPUs")
        self._llm = AsyncLLM.from_engine_args(arguments, stat_loggers=[lambda *_, **__: self._cache])
        self._config.report_stage("generating its first tokens")

    async def generate(self, job: Job) -> AsyncIterator[list[int]]:
        async for step in self._steps(job):
            yield list(step.token_ids)

    async def next_tokens(self, job: Job) -> dict[int, float]:
        places = [place async for step in self._steps(job, LIKELIEST_TOKENS) for place in step.logprobs or ()]
        return {token: odds.logprob for place in places[:1] for token, odds in place.items()}

    async def _steps(self, job: Job, logprobs: int | None = None) -> AsyncIterator[Any]:
        sampling = SamplingParams(
            logprobs=logprobs,
            max_tokens=job.max_tokens,
            temperature=job.temperature,
            top_p=job.top_p,
            top_k=job.top_k,
            frequency_penalty=job.frequency_penalty,
            presence_penalty=job.presence_penalty,
            repetition_penalty=job.repetition_penalty,
            structured_outputs=StructuredOutputsParams(json=job.json_schema) if job.json_schema else None,
            seed=None if job.seed is None else job.seed % _SEED_RANGE,
            stop_token_ids=list(self._config.end_ids),
            ignore_eos=True,
            detokenize=False,
            output_kind=RequestOutputKind.DELTA,
        )
        try:
            async for output in self._llm.generate(tokens_input(job.prompt_ids), sampling, job.id):
                if (step := output.outputs[0]).finish_reason == "error":
                    raise RuntimeError("vLLM ended the request with an error, which its log explains")
                yield step
        except EngineDeadError as error:
            raise EngineDied(str(error)) from error
        except (ValueError, VLLMValidationError) as error:
            # vLLM checks a request before it queues it, and `intake` has checked all but the schema.
            if job.json_schema:
                raise SchemaRejected(error) from error
            raise

    async def abort(self, job_id: str) -> None:
        if not self._llm.errored:
            await self._llm.abort(job_id)

    async def stats(self) -> EngineStats:
        if self._llm.errored:
            raise EngineDied("vLLM's core process has stopped")
        seen, cache = self._cache, self._llm.vllm_config.cache_config
        size = cache.num_gpu_blocks * cache.block_size
        return EngineStats(seen.used, seen.queries, seen.hits, size, seen.drafted, seen.accepted)

    async def stop(self) -> None:
        if self._llm is not None:
            self._llm.shutdown()

    def _arguments(self) -> dict[str, Any]:
        settings = self._config.settings
        own_graphs = settings["speculation"] or "capture_size" in str(settings["options"])
        return {
            "model": self._config.model_folder,
            # Only guided decoding uses the tokenizer. With "auto", a schema that xgrammar lacks would be
            # checked by another library, and then fail in the engine's core, which keeps its first one.
            "structured_outputs_config": StructuredOutputsConfig(
                backend="xgrammar", disable_any_whitespace=True
            ),
            "load_format": "dummy" if settings["random_weights"] else "auto",
            "max_model_len": self._config.context_tokens,
            "max_num_seqs": settings["slots"],
            "max_num_batched_tokens": settings["max_batched_tokens"],
            "enable_prefix_caching": settings["prefix_caching"],
            "gpu_memory_utilization": settings["gpu_memory_share"],
            "enable_chunked_prefill": settings["chunked_prefill"],
            "enforce_eager": not settings["cuda_graphs"],
            "kv_cache_dtype": settings["kv_cache_precision"],
            # A checkpoint that is already quantized declares that in its own config.
            "quantization": "fp8" if self._config.quantize_on_load else None,
            "tensor_parallel_size": self._config.tensor_parallel,
            "pipeline_parallel_size": settings["pipeline_parallel"],
            "speculative_config": self._speculation(),
            "disable_log_stats": True,
            **self._cache_cap(),
            **({} if own_graphs else {"cudagraph_capture_sizes": _GRAPH_TOKENS}),
            **settings["options"],
        }

    def _cache_cap(self) -> dict[str, int]:
        """Returns the arguments that cap the KV cache, if the pipeline sets a cap.

        Otherwise vLLM measures what fits in its share, which is better than our estimate.
        """
        if not (self._config.settings["kv_cache_tokens"] and (tokens := self._config.kv_cache_tokens)):
            return {}
        # vLLM keeps one block for padding.
        return {"block_size": _BLOCK_TOKENS, "num_gpu_blocks_override": math.ceil(tokens / _BLOCK_TOKENS) + 1}

    def _speculation(self) -> dict[str, Any] | None:
        if not (speculation := self._config.settings["speculation"]):
            return None
        common = {"method": speculation["method"], "num_speculative_tokens": speculation["draft_tokens"]}
        if speculation["method"] == "eagle3":
            return common | {"model": self._config.draft_folder}
        size = speculation["ngram_size"]
        return common | {"prompt_lookup_max": size, "prompt_lookup_min": min(2, size)}

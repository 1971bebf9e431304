"""The adapter for the LLM API of TensorRT-LLM 1.2.1 and 1.3.

It runs a checkpoint on the PyTorch backend or, on 1.2.1, a compiled engine.
"""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

import tensorrt_llm
from tensorrt_llm import llmapi

from triton_rag.engines.interface import (
    LIKELIEST_TOKENS,
    EngineConfig,
    EngineDied,
    EngineStats,
    Job,
    SchemaRejected,
)
from triton_rag.engines.trtllm.arguments import llm_arguments

# `get_stats` waits this long when the engine has been idle.
_STATS_SECONDS = 0.05
_PLAIN_JOB = Job("plain", [1, 2, 3], max_tokens=1)


class TrtLlmEngine:
    guided_decoding = True

    def __init__(self, config: EngineConfig) -> None:
        self._config = config
        self._llm: Any = None
        self._results: dict[str, Any] = {}
        self._stats = EngineStats(kv_cache_used=0.0)

    async def start(self) -> None:
        config = self._config
        if config.compiled:
            from tensorrt_llm._tensorrt_engine import LLM
        else:
            LLM = tensorrt_llm.LLM
        config.report_stage(f"starting its workers on {config.gpu_count} GPUs")
        self._llm = await asyncio.to_thread(LLM, **llm_arguments(config))
        config.report_stage("generating its first tokens")

    async def generate(self, job: Job) -> AsyncIterator[list[int]]:
        if job.json_schema:
            await asyncio.to_thread(_check_schema, job.json_schema)
        sent = 0
        async for output in self._outputs(job):
            if tokens := list(output.token_ids[sent:]):
                sent += len(tokens)
                yield tokens

    async def next_tokens(self, job: Job) -> dict[int, float]:
        settings = self._config.settings
        # With speculation, 1.3 refuses this because it could hang the workers, and 1.2.1 has no such guard.
        # The older sampler has fewer features, and we cannot tell that this is among them.
        if settings["speculation"] or settings["options"].get("sampler_type") == "TRTLLMSampler":
            return {}
        places = [place async for out in self._outputs(job, LIKELIEST_TOKENS) for place in out.logprobs or ()]
        return {token: odds.logprob for place in places[:1] for token, odds in place.items()}

    async def _outputs(self, job: Job, logprobs: int | None = None) -> AsyncIterator[Any]:
        """Yields one output after each step. It is updated in place, and holds every token so far."""
        try:
            # This must be called on the event loop's thread, or the result could not be awaited.
            sampling = self._sampling(job, logprobs)
            result = self._llm.generate_async(job.prompt_ids, sampling, streaming=not logprobs)
            self._results[job.id] = result
            async for step in result:
                yield (output := step.outputs[0])
                if output.finish_reason in ("timeout", "cancelled"):
                    raise llmapi.RequestError(f"TensorRT-LLM ended the request: {output.finish_reason}")
        except llmapi.RequestError:
            await self._check_alive()
            raise
        except RuntimeError as error:
            raise EngineDied(str(error)) from error
        finally:
            if job.id in self._results and self._results[job.id].finished:
                del self._results[job.id]

    async def abort(self, job_id: str) -> None:
        # An abort is only a request. A job that is still queued may never confirm it, so we do not wait.
        if (result := self._results.pop(job_id, None)) is not None and not result.finished:
            result.abort()

    async def stats(self) -> EngineStats:
        try:
            iterations = await asyncio.to_thread(self._llm.get_stats, timeout=_STATS_SECONDS)
        except Exception as error:
            raise EngineDied(f"TensorRT-LLM's worker does not answer: {error}") from error
        for iteration in iterations:
            self._stats = _with_iteration(self._stats, iteration)
        # An idle engine runs no iterations, so it never reports that its cache is empty.
        return self._stats if self._results else replace(self._stats, kv_cache_used=0.0)

    async def stop(self) -> None:
        if self._llm is not None:
            for job_id in list(self._results):
                await self.abort(job_id)
            await asyncio.to_thread(self._llm.shutdown)

    async def _check_alive(self) -> None:
        """After a fatal CUDA error TensorRT-LLM runs on, and fails each request as if it were at fault.

        A request that cannot be at fault tells the two cases apart.
        """
        try:
            await self._llm.generate_async(_PLAIN_JOB.prompt_ids, self._sampling(_PLAIN_JOB))
        except RuntimeError as error:
            raise EngineDied(f"TensorRT-LLM fails even the simplest request: {error}") from error

    def _sampling(self, job: Job, logprobs: int | None = None) -> Any:
        # Given an end id, TensorRT-LLM adds none of the model's others.
        end_id, *other_end_ids = self._config.end_ids or [0]
        chance = {
            "temperature": job.temperature,
            "top_p": job.top_p,
            "top_k": job.top_k or None,
            "seed": job.seed,
        }
        return llmapi.SamplingParams(
            max_tokens=job.max_tokens,
            logprobs=logprobs,
            end_id=end_id,
            stop_token_ids=other_end_ids or None,
            ignore_eos=not self._config.end_ids,
            detokenize=False,
            frequency_penalty=job.frequency_penalty,
            presence_penalty=job.presence_penalty,
            repetition_penalty=job.repetition_penalty,
            # Otherwise the first two would punish every word that the answer takes from its sources.
            prompt_ignore_length=len(job.prompt_ids),
            guided_decoding=llmapi.GuidedDecodingParams(json=job.json_schema) if job.json_schema else None,
            **(chance if job.temperature else {"top_k": 1}),
        )


def _check_schema(schema: str) -> None:
    """The worker compiles a schema inside its loop, where a failure may take other requests with it."""
    import xgrammar  # Slow to import, so not before the workers have started.

    try:
        xgrammar.Grammar.from_json_schema(schema)
    except (RuntimeError, ValueError) as error:
        raise SchemaRejected(error) from error


def _with_iteration(stats: EngineStats, iteration: dict[str, Any]) -> EngineStats:
    """Adds one iteration's figures to the stats.

    TensorRT-LLM's block counts are totals since its start, but its draft counts cover only this iteration.
    """
    if (cache := iteration.get("kvCacheStats")) and cache.get("maxNumBlocks"):
        block, reused = cache.get("tokensPerBlock", 0), cache.get("reusedBlocks", 0)
        stats = replace(
            stats,
            kv_cache_used=cache.get("usedNumBlocks", 0) / cache["maxNumBlocks"],
            kv_cache_tokens=cache["maxNumBlocks"] * block,
            prefix_query_tokens=(reused + cache.get("missedBlocks", 0)) * block,
            prefix_hit_tokens=reused * block,
        )
    if drafts := iteration.get("specDecodingStats"):
        stats = replace(
            stats,
            draft_tokens=(stats.draft_tokens or 0) + drafts.get("numDraftTokens", 0),
            accepted_draft_tokens=(stats.accepted_draft_tokens or 0) + drafts.get("numAcceptedTokens", 0),
        )
    return stats

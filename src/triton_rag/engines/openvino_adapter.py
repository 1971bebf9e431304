"""The adapter for OpenVINO GenAI's continuous batching, on the CPU."""

import asyncio
import itertools
import secrets
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import openvino
import openvino_genai as genai

from triton_rag.engines.interface import (
    LIKELIEST_TOKENS,
    EngineConfig,
    EngineDied,
    EngineStats,
    Job,
    SchemaRejected,
)

_KV_BLOCK_TOKENS = 32
_SCHEMAS_REMEMBERED = 256


@dataclass
class _Sequence:
    handle: Any
    # Holds OpenVINO's outputs, and finally None or an exception.
    steps: asyncio.Queue[Any] = field(default_factory=asyncio.Queue)


class OpenVinoEngine:
    guided_decoding = True

    def __init__(self, config: EngineConfig) -> None:
        self._config = config
        self._sequences: dict[str, _Sequence] = {}
        self._numbers = itertools.count()
        self._has_work = asyncio.Event()
        self._stepping: asyncio.Task[None] | None = None
        self._adding = asyncio.Lock()
        self._good_schemas: deque[str] = deque(maxlen=_SCHEMAS_REMEMBERED)

    async def start(self) -> None:
        settings = self._config.settings
        scheduler = genai.SchedulerConfig()
        scheduler.max_num_batched_tokens = settings["max_batched_tokens"]
        scheduler.max_num_seqs = settings["slots"]
        scheduler.enable_prefix_caching = settings["prefix_caching"]
        # A fixed cache that holds every slot's whole context: nothing is evicted, and memory stays flat.
        scheduler.num_kv_blocks = settings["slots"] * (self._config.context_tokens // _KV_BLOCK_TOKENS + 2)
        properties = {"ENABLE_CPU_PINNING": False, **settings["options"]}
        self._pipeline = genai.ContinuousBatchingPipeline(
            self._config.model_folder, scheduler, "CPU", properties
        )
        self._stepping = asyncio.create_task(self._step_forever())

    async def generate(self, job: Job) -> AsyncIterator[list[int]]:
        async for output in self._outputs(job, self._sampling(job)):
            yield output.generated_ids

    async def next_tokens(self, job: Job) -> dict[int, float]:
        # OpenVINO reports only the chosen token's odds, but one step of a beam search chooses many.
        beams = genai.GenerationConfig(
            max_new_tokens=1, num_beams=LIKELIEST_TOKENS, num_return_sequences=LIKELIEST_TOKENS
        )
        return {
            beam.generated_ids[0]: beam.generated_log_probs[0] async for beam in self._outputs(job, beams)
        }

    async def _outputs(self, job: Job, sampling: Any) -> AsyncIterator[Any]:
        async with self._adding:
            if job.json_schema and job.json_schema not in self._good_schemas:
                await self._try_schema(job.json_schema)
            self._sequences[job.id] = sequence = _Sequence(self._add(job.prompt_ids, sampling))
        self._has_work.set()
        while (step := await sequence.steps.get()) is not None:
            if isinstance(step, Exception):
                raise step
            yield step

    async def abort(self, job_id: str) -> None:
        if sequence := self._sequences.pop(job_id, None):
            sequence.handle.cancel()

    async def stats(self) -> EngineStats:
        if self._stepping and self._stepping.done():
            raise EngineDied(str(self._stepping.exception()))
        return EngineStats(
            kv_cache_used=self._pipeline.get_metrics().cache_usage / 100 if self._sequences else 0.0
        )

    async def stop(self) -> None:
        if self._stepping:
            self._stepping.cancel()

    def _add(self, prompt_ids: list[int], sampling: Any) -> Any:
        prompt = openvino.Tensor(np.array([prompt_ids], np.int64))
        return self._pipeline.add_request(next(self._numbers), prompt, sampling)

    async def _try_schema(self, schema: str) -> None:
        """Compiles a new schema while nothing else runs.

        OpenVINO does that in the middle of a step, where a failure would spoil the other sequences.
        """
        while self._pipeline.has_non_finished_requests():
            await asyncio.sleep(0.01)
        trial = self._add([1], self._sampling(Job("trial", [1], max_tokens=1, json_schema=schema)))
        try:
            self._pipeline.step()
        except RuntimeError as error:
            trial.cancel()
            self._pipeline.step()
            raise SchemaRejected(error) from None
        self._good_schemas.append(schema)

    def _sampling(self, job: Job) -> Any:
        sampling = genai.GenerationConfig()
        sampling.max_new_tokens = job.max_tokens
        sampling.stop_token_ids = set(self._config.end_ids)
        sampling.ignore_eos = not self._config.end_ids
        sampling.frequency_penalty, sampling.presence_penalty = job.frequency_penalty, job.presence_penalty
        sampling.repetition_penalty = job.repetition_penalty
        if job.json_schema:
            sampling.structured_output_config = genai.StructuredOutputConfig(json_schema=job.json_schema)
        if job.temperature:
            sampling.do_sample = True
            sampling.temperature, sampling.top_p = job.temperature, job.top_p
            if job.top_k:
                sampling.top_k = job.top_k
            sampling.rng_seed = secrets.randbits(32) if job.seed is None else job.seed
        return sampling

    async def _step_forever(self) -> None:
        while True:
            await self._has_work.wait()
            # `step` holds the GIL, so a thread would gain nothing.
            self._pipeline.step()
            self._hand_out_tokens()
            if not self._pipeline.has_non_finished_requests():
                self._has_work.clear()
            # Long enough for the loop to send these tokens and to take new jobs and aborts.
            await asyncio.sleep(0.0005)

    def _hand_out_tokens(self) -> None:
        for job_id, sequence in list(self._sequences.items()):
            while sequence.handle.can_read():
                for output in sequence.handle.read().values():
                    sequence.steps.put_nowait(output)
            status = sequence.handle.get_status()
            if status != genai.GenerationStatus.RUNNING:
                del self._sequences[job_id]
                dropped = status == genai.GenerationStatus.IGNORED
                sequence.steps.put_nowait(
                    MemoryError("the KV cache cannot hold this request") if dropped else None
                )

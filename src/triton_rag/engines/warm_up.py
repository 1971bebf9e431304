"""Runs trial jobs before the engine takes real ones, and so before `llm.hang_seconds` applies.

On a GPU, kernels are loaded or compiled on first use. TensorRT-LLM takes over a minute for its samplers.
"""

import asyncio
import sys
import uuid
from typing import Any

from triton_rag.engines.interface import Engine, EngineConfig, EngineDied, Job, follows_schemas

_SHORT = 16
# Each range of lengths has kernels of its own.
_LENGTHS = (120, 250, 450, 900, 2000)
# So has each way to choose a token.
_SAMPLINGS: tuple[dict[str, Any], ...] = (
    {"temperature": 0.7},
    {"temperature": 0.7, "top_p": 0.9},
    {"temperature": 0.7, "top_k": 20},
    {"temperature": 0.7, "top_p": 0.9, "top_k": 20},
    {"frequency_penalty": 0.1, "presence_penalty": 0.1, "repetition_penalty": 1.1},
)
_GUIDED = {"json_schema": '{"type": "object"}'}
# vLLM samples with other kernels once a batch has 8 sequences.
_BATCH = 16


async def warm_up(engine: Engine, config: EngineConfig) -> None:
    """Raises if the engine cannot answer at all."""
    await _run(engine, _SHORT)
    if not config.gpu_count:
        return
    room = min(config.context_tokens, config.kv_cache_tokens or config.context_tokens)
    for length in _LENGTHS:
        if length <= room // 2:
            await _try(engine, 1, length)
    config.report_stage("compiling its kernels for sampling and guided decoding")
    for sampling in (*_SAMPLINGS, _GUIDED) if follows_schemas(engine) else _SAMPLINGS:
        for count in sorted({1, min(_BATCH, config.settings["slots"])}):
            await _try(engine, count, _SHORT, **sampling)
    if next_tokens := getattr(engine, "next_tokens", None):
        await _report([next_tokens(_job(_SHORT, max_tokens=1))], "for the odds of a token")


async def _try(engine: Engine, count: int, length: int, **sampling: Any) -> None:
    jobs = [_run(engine, length, seed=n, **sampling) for n in range(count)]
    await _report(jobs, f"of {length} tokens with {sampling}")


async def _report(jobs: list[Any], kind: str) -> None:
    results = await asyncio.gather(*jobs, return_exceptions=True)
    for error in (result for result in results if isinstance(result, BaseException)):
        if isinstance(error, EngineDied):
            raise error
        # `llm.options` or a compiled engine can set a limit that we do not know of.
        print(f"A warm-up job {kind} failed: {error}", file=sys.stderr)


async def _run(engine: Engine, length: int, **sampling: Any) -> None:
    async for _ in engine.generate(_job(length, max_tokens=4, **sampling)):
        pass


def _job(length: int, **sampling: Any) -> Job:
    prompt = [1 + (length + position) % 97 for position in range(length)]
    return Job(f"warm-up-{uuid.uuid4().hex}", prompt, **sampling)

"""Runs the pipeline's engine with no server, for evaluation and benchmarks."""

import asyncio
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from triton_rag import paths
from triton_rag.engines.client import EngineClient
from triton_rag.engines.interface import Job
from triton_rag.engines.supervisor import Supervisor
from triton_rag.rag.generation.answer import answer_text
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.settings.llm import LlmSettings
from triton_rag.settings.pipeline import Pipeline


@contextlib.contextmanager
def running_engine(settings: LlmSettings) -> Iterator[Supervisor]:
    with tempfile.TemporaryDirectory(prefix="triton-rag-", dir=paths.temporary_root()) as folder:
        supervisor = Supervisor(settings, Path(folder))
        try:
            supervisor.start()
            yield supervisor
        finally:
            supervisor.stop()


async def generate_tokens(socket: Path, jobs: list[Job]) -> list[list[int]]:
    client = EngineClient([socket])

    async def collect(job: Job) -> list[int]:
        return [token async for tokens in await client.submit(job) for token in tokens]

    try:
        return await asyncio.gather(*map(collect, jobs))
    finally:
        await client.close()


def generate_answers(pipeline: Pipeline, prompts: list[list[int]], max_tokens: int) -> list[str]:
    """Greedy answers, as the server would give them."""
    tokenizer = ChatFormat(pipeline.llm).tokenizer
    jobs = [Job(str(number), prompt, max_tokens) for number, prompt in enumerate(prompts)]
    with running_engine(pipeline.llm) as engine:
        return [
            answer_text(tokenizer, tokens) for tokens in asyncio.run(generate_tokens(engine.socket, jobs))
        ]

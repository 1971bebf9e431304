"""Runs the pipeline's engine with no server, for evaluation and benchmarks."""

import asyncio
import contextlib
import functools
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from triton_rag import paths
from triton_rag.engines.client import generate_tokens
from triton_rag.engines.interface import Job
from triton_rag.engines.supervisor import Supervisor
from triton_rag.rag.generation.answer import answer_text
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.rag.pipeline import Generate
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


@contextlib.contextmanager
def generating(pipeline: Pipeline) -> Iterator[Generate]:
    """Gives greedy answers, as the server would. The engine starts when the first is asked for."""
    with contextlib.ExitStack() as cleanup:

        @functools.cache
        def started() -> tuple[Supervisor, ChatFormat]:
            return cleanup.enter_context(running_engine(pipeline.llm)), ChatFormat(pipeline.llm)

        def generate(prompts: list[list[int]], max_tokens: int) -> list[str]:
            engine, chat = started()
            jobs = [Job(uuid.uuid4().hex, prompt, max_tokens) for prompt in prompts]
            return [
                answer_text(chat.tokenizer, tokens)
                for tokens in asyncio.run(generate_tokens([engine.socket], jobs))
            ]

        yield generate

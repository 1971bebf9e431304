"""Runs the pipeline's LLM with no server, for evaluation and benchmarks."""

import asyncio
import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from triton_rag import paths
from triton_rag.engines.supervisor import Supervisor
from triton_rag.rag.generation.chat import chat_format
from triton_rag.rag.generation.choice import greedy_answers, open_generator
from triton_rag.rag.generation.generator import Generator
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
    settings = pipeline.llm
    with contextlib.ExitStack() as cleanup:

        @functools.cache
        def started() -> Callable[[], Generator]:
            engines = (
                cleanup.enter_context(running_engine(settings)).socket.parent if settings.is_local else Path()
            )
            return functools.partial(open_generator, settings, chat_format(settings), engines)

        yield lambda prompts: asyncio.run(greedy_answers(started()(), prompts, settings.slots))

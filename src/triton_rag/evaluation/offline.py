"""Runs the pipeline's LLM with no server, for evaluation and benchmarks."""

import asyncio
import contextlib
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from triton_rag import paths
from triton_rag.engines.supervisor import Supervisor
from triton_rag.rag.generation.choice import open_generator, write_greedily
from triton_rag.rag.generation.generator import Generator, Written
from triton_rag.rag.generation.model import Prompt
from triton_rag.rag.pipeline import Rag
from triton_rag.rag.steps.loop import Loop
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


class OfflineLlm:
    """Gives greedy answers, as the server would. The engine starts when it is first needed."""

    def __init__(self, pipeline: Pipeline, cleanup: contextlib.ExitStack) -> None:
        self._settings, self._rag, self._cleanup = pipeline.llm, Rag(pipeline), cleanup

    def __call__(self, prompts: list[Prompt]) -> list[str]:
        return [written.text for written in self.write(prompts)]

    def write(self, prompts: list[Prompt]) -> list[Written]:
        return asyncio.run(write_greedily(self._open(), prompts, self._settings.slots))

    def with_loop(self, works: Sequence[Callable[[Loop], Awaitable[None]]], home: Path | None) -> None:
        """Runs each with the loop of further steps, as many at once as the engine has slots."""

        async def run_all(generator: Generator) -> None:
            loop, slots = Loop(self._rag, generator, home), asyncio.Semaphore(self._settings.slots)

            async def run(work: Callable[[Loop], Awaitable[None]]) -> None:
                async with slots:
                    await work(loop)

            try:
                await asyncio.gather(*map(run, works))
            finally:
                await generator.close()

        asyncio.run(run_all(self._open()))

    @cached_property
    def _sockets(self) -> Path:
        local = self._settings.is_local
        return self._cleanup.enter_context(running_engine(self._settings)).socket.parent if local else Path()

    def _open(self) -> Generator:
        return open_generator(self._settings, self._rag.chat, self._sockets)


@contextlib.contextmanager
def generating(pipeline: Pipeline) -> Iterator[OfflineLlm]:
    with contextlib.ExitStack() as cleanup:
        yield OfflineLlm(pipeline, cleanup)

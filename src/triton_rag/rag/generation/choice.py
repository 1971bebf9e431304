"""Chooses the parts that suit the pipeline's LLM, which is local, hosted or absent."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from triton_rag.engines.supervisor import any_engine_answers, engine_sockets
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.rag.generation.generator import Completion, Generator, Written
from triton_rag.rag.generation.hosted.check import HostedProbe
from triton_rag.rag.generation.hosted.generator import HostedGenerator
from triton_rag.rag.generation.hosted.messages import MessageFormat
from triton_rag.rag.generation.local import LocalGenerator
from triton_rag.rag.generation.model import NoLlm, Prompt, Sampling
from triton_rag.settings.llm import LlmSettings


class _NoGenerator:
    async def submit(self, prompt: Prompt, sampling: Sampling) -> Completion:
        raise NoLlm

    async def odds(self, prompt: Prompt, words: Sequence[str]) -> list[float]:
        raise NoLlm

    async def close(self) -> None:
        pass


def open_generator(settings: LlmSettings, chat: ChatFormat | MessageFormat, folder: Path) -> Generator:
    """`folder` has the sockets of a local engine."""
    if isinstance(chat, ChatFormat):
        return LocalGenerator(chat, engine_sockets(folder, settings))
    return HostedGenerator(settings) if settings.is_hosted else _NoGenerator()


async def greedy_answers(generator: Generator, prompts: Sequence[Prompt], at_once: int) -> list[str]:
    return [written.text for written in await write_greedily(generator, prompts, at_once)]


async def write_greedily(generator: Generator, prompts: Sequence[Prompt], at_once: int) -> list[Written]:
    """Answers the prompts and closes the generator. Cancelling this aborts them all."""
    slots = asyncio.Semaphore(at_once)

    async def answer(prompt: Prompt) -> Written:
        async with slots:
            completion = await generator.submit(prompt, Sampling())
            await completion.wait()
            return completion.result()

    answers = [asyncio.create_task(answer(prompt)) for prompt in prompts]
    try:
        return await asyncio.gather(*answers)
    finally:
        for each in answers:
            each.cancel()
        await generator.close()


def llm_probe(settings: LlmSettings, folder: Path) -> Callable[[], str | None]:
    """Returns a function that says why the LLM cannot answer now, or None if it can."""
    if settings.is_hosted:
        return HostedProbe(settings).problem
    if not settings.has_engine_process:
        return lambda: None
    return lambda: None if any_engine_answers(folder, settings) else "the engine is down and restarting"

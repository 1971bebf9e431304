import asyncio
from dataclasses import replace

from triton_rag.rag.generation.hosted.generator import HostedGenerator
from triton_rag.rag.generation.hosted.messages import MessageFormat
from triton_rag.rag.generation.model import Sampling
from triton_rag.settings.llm import LlmSettings


def odds(table, text, words=("Yes", "No"), seconds=None):
    settings = LlmSettings(**table)

    async def run():
        generator = HostedGenerator(settings)
        try:
            prompt = MessageFormat(settings).prompt([("user", text)], False)
            return await asyncio.wait_for(generator.odds(prompt, words), seconds)
        finally:
            await generator.close()

    return asyncio.run(run())


def ask(table, chat, pieces=None, max_tokens=24, **sampling):
    """Returns the hosted LLM's answer, and adds each piece of it to `pieces`."""
    settings = LlmSettings(**table)
    prompt = MessageFormat(settings).prompt(
        [("user", chat)] if isinstance(chat, str) else chat, settings.thinks
    )

    async def run():
        generator = HostedGenerator(settings)
        try:
            completion = await generator.submit(replace(prompt, max_tokens=max_tokens), Sampling(**sampling))
            await completion.begin()
            async for piece in completion:
                if piece and pieces is not None:
                    pieces.append(piece)
            return completion.result()
        finally:
            await generator.close()

    return asyncio.run(run())

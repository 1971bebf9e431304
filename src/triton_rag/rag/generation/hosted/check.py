"""Finds out whether the LLM server works: with a real request at the start, and cheaply after that."""

import asyncio
import dataclasses
import math
import time

from triton_rag.errors import InvalidRequest, RagError, Unavailable
from triton_rag.rag.generation.hosted.generator import HostedGenerator
from triton_rag.rag.generation.hosted.messages import MessageFormat
from triton_rag.rag.generation.hosted.server import LlmServer
from triton_rag.rag.generation.model import Sampling
from triton_rag.settings.llm import LlmSettings

_TRIAL_CHAT = [("system", "Be brief."), ("user", "Say OK.")]
# A reasoning model may refuse a limit that its thinking would pass. We hang up at the first token.
_TRIAL_TOKENS = 1024
_TRIAL_SECONDS = 30
_PROBE_EVERY_SECONDS = 2


def check_llm(settings: LlmSettings) -> str:
    """Asks the LLM server for a few tokens, and returns a line for `doctor`.

    Raises `Unavailable` if it may work later, and another `RagError` if the settings are wrong.
    """
    if not settings.is_hosted:
        return "none, so this pipeline only searches"
    where = f"{settings.model} at {settings.base_url}"
    try:
        asyncio.run(asyncio.wait_for(_try_answer(settings), _TRIAL_SECONDS))
    except TimeoutError:
        raise Unavailable(f"{where}: no answer within {_TRIAL_SECONDS} s") from None
    except InvalidRequest as error:
        raise RagError(f"{where}: {error}; name its kind in llm.server") from None
    except RagError as error:
        raise type(error)(f"{where}: {error}") from None
    return f"{where} answers"


async def _try_answer(settings: LlmSettings) -> None:
    limit = min(_TRIAL_TOKENS, settings.context_tokens // 4)
    prompt = dataclasses.replace(MessageFormat(settings).prompt(_TRIAL_CHAT, False), max_tokens=limit)
    generator = HostedGenerator(settings)
    try:
        await (await generator.submit(prompt, Sampling())).begin()
        held = settings.server == "ollama" and await generator.server.ollama_context(settings.model)
        if held and held < settings.context_tokens:
            raise RagError(
                f"Ollama cuts prompts to its context of {held} tokens; raise OLLAMA_CONTEXT_LENGTH, "
                "or lower llm.context_tokens"
            )
    finally:
        await generator.close()


class HostedProbe:
    """Remembers its finding for a moment, so that a flood of health checks does not reach the LLM server."""

    def __init__(self, settings: LlmSettings) -> None:
        self._settings, self._asked = settings, -math.inf
        self._problem: str | None = None

    def problem(self) -> str | None:
        if time.monotonic() - self._asked > _PROBE_EVERY_SECONDS:
            self._problem, self._asked = asyncio.run(self._ask()), time.monotonic()
        return self._problem

    async def _ask(self) -> str | None:
        server = LlmServer(self._settings)
        try:
            return await server.problem()
        finally:
            await server.close()

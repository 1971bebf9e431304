"""Notices a server that cuts a long prompt to fit its context and reports no error, as Ollama does."""

import asyncio
import contextlib
from typing import Any

from triton_rag.errors import InvalidRequest
from triton_rag.rag.generation.hosted.server import LlmServer
from triton_rag.rag.generation.model import ContextTooLong

# Contexts are multiples of this, and a cut prompt fills one to within a few tokens.
_CONTEXT_STEP, _SLACK = 512, 4
_PADDING = "\nOK." * 12


class PromptCuts:
    """Our count is an estimate, so a lower one from the server proves nothing.

    A suspect prompt is therefore sent again with more text. If the server's count does not grow, it cuts.
    """

    def __init__(self, server: LlmServer, seconds: float) -> None:
        self._server, self._seconds = server, seconds
        # A count below this share of our estimate is suspect. It falls for a tokenizer that needs fewer.
        self._least_share = 0.8

    async def check(self, body: dict[str, Any], estimate: int, counted: int) -> None:
        full = (counted + _SLACK) % _CONTEXT_STEP <= 2 * _SLACK
        # A server that does not count gives no figure, or a token one.
        if counted <= 2 * _SLACK or estimate < _CONTEXT_STEP // 2:
            return
        if full or counted < self._least_share * estimate:
            if abs(await self._count_with_more(body) - counted) <= _SLACK:
                raise ContextTooLong(
                    f"the LLM server cut a prompt of about {estimate} tokens to {counted}; raise its context "
                    "(OLLAMA_CONTEXT_LENGTH, for Ollama), or lower llm.context_tokens"
                )
            self._least_share = min(self._least_share, 0.9 * counted / estimate)

    async def _count_with_more(self, body: dict[str, Any]) -> int:
        *earlier, last = body["messages"]
        body = body | {"messages": [*earlier, last | {"content": last["content"] + _PADDING}]}
        body |= {name: 1 for name in body if name.startswith("max_") and name.endswith("_tokens")}
        # A server that refuses the longer prompt cuts none.
        with contextlib.suppress(InvalidRequest, TimeoutError):
            async with asyncio.timeout(self._seconds):
                counts = [
                    chunk.usage.prompt_tokens async for chunk in self._server.chunks(body) if chunk.usage
                ]
                return max(filter(None, counts), default=0)
        return 0

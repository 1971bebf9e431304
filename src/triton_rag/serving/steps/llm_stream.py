"""Streams one answer from the LLM: sources, then text, then details."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable

from triton_rag.rag.checks.checker import Checker
from triton_rag.rag.checks.verdict import may_withhold
from triton_rag.serving.calls import Reply, StepContext, Tensors, stack
from triton_rag.serving.request import LLM_ROUTES, Request
from triton_rag.serving.steps.batching import Item
from triton_rag.serving.steps.checking import check_answers, closing_text
from triton_rag.serving.steps.generating import GeneratingStep

# A message costs Triton and the gateway far more than a token costs the card.
_MESSAGES_PER_SECOND = 1000
_UNPACED_STREAMS = 8


class LlmStream(GeneratingStep):
    """Has its own checker, since a step after this one would make every piece of text queue behind checks."""

    def __init__(self, context: StepContext) -> None:
        self._checker = Checker(context.pipeline)
        self._checker.warm_up()
        self._unchecked: list[Request] = []
        self._checking = asyncio.Lock()
        super().__init__(context)

    async def respond(self, items: list[Item], reply: Reply) -> Tensors:
        (item,) = items
        request, pipeline = item.request, self.context.pipeline

        def send(name: str, text: str) -> None:
            if text and (name != "sources" or request.route not in LLM_ROUTES):
                reply.send(stack([{name: text}]), final=False)

        await self.settle_sources(item, reply)
        is_settled = bool(request.finish_reason)
        waits = is_settled or (
            request.signs
            and may_withhold(request.signs, pipeline.for_collection(request.retrieved.collection))
        )
        if not is_settled:
            # The job comes first, so that an LLM that is down is an error before anything is sent.
            async with self.generating(item) as completion:
                if waits:
                    await completion.wait()
                else:
                    send("sources", request.sources(pipeline))
                    async for piece in paced(completion, lambda: len(self._in_flight)):
                        send("response", piece)
            await self._check(request)
        if waits:
            send("sources", request.sources(pipeline))
            send("response", request.answer)
        send("response", closing_text(request, pipeline))
        return stack([{"details": request.details()}])

    async def _check(self, request: Request) -> None:
        """Answers that end while the checker is busy make its next batch."""
        if not request.signs:
            return
        self._unchecked.append(request)
        async with self._checking:
            # If a batch fails, each of its other requests comes here to be checked again.
            if "checks" not in request.timings_ms:
                others = [each for each in self._unchecked if each is not request]
                self._unchecked = []
                try:
                    await asyncio.to_thread(check_answers, self._checker, [request, *others])
                except Exception:
                    # The fault may be another's.
                    await asyncio.to_thread(check_answers, self._checker, [request])


async def paced(pieces: AsyncIterable[str], count_streams: Callable[[], int]) -> AsyncIterator[str]:
    """Joins pieces, so that all streams together keep to their rate. The first piece never waits."""
    held, due = "", 0.0
    async for piece in pieces:
        if (held := held + piece) and (now := time.monotonic()) >= due:
            yield held
            held, due = "", now + max(0, count_streams() - _UNPACED_STREAMS) / _MESSAGES_PER_SECOND
    yield held

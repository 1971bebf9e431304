"""Streams one answer from the LLM: sources, then text, then details."""

import time
from collections.abc import AsyncIterable, AsyncIterator, Callable

from triton_rag.serving.calls import Reply, Tensors, stack
from triton_rag.serving.request import LLM_ROUTES
from triton_rag.serving.steps.batching import Item
from triton_rag.serving.steps.generating import GeneratingStep
from triton_rag.serving.steps.postprocessor import closing_details, closing_text

# A message costs Triton and the gateway far more than a token costs the card.
_MESSAGES_PER_SECOND = 1000
_UNPACED_STREAMS = 8


class LlmStream(GeneratingStep):
    async def respond(self, items: list[Item], reply: Reply) -> Tensors:
        (item,) = items
        request, pipeline = item.request, self.context.pipeline
        settings = pipeline.for_collection(request.retrieved.collection).context

        def send(name: str, text: str) -> None:
            if text:
                reply.send(stack([{name: text}]), final=False)

        if request.finish_reason == "no_answer":
            send("sources", request.sources(pipeline))
        else:
            # The job comes first, so that an LLM that is down is an error before anything is sent.
            async with self.generating(item) as completion:
                if request.route not in LLM_ROUTES:
                    send("sources", request.sources(pipeline))
                async for piece in paced(completion, lambda: len(self._in_flight)):
                    send("response", piece)
        send("response", closing_text(request, settings))
        return stack([{"details": closing_details(request, settings)}])


async def paced(pieces: AsyncIterable[str], count_streams: Callable[[], int]) -> AsyncIterator[str]:
    """Joins pieces, so that all streams together keep to their rate. The first piece never waits."""
    held, due = "", 0.0
    async for piece in pieces:
        if (held := held + piece) and (now := time.monotonic()) >= due:
            yield held
            held, due = "", now + max(0, count_streams() - _UNPACED_STREAMS) / _MESSAGES_PER_SECOND
    yield held

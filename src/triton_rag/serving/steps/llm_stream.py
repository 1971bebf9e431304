"""Streams one answer from the LLM: sources, then text, then details."""

from functools import partial

from triton_rag.rag.checks.checker import Checker
from triton_rag.rag.checks.verdict import may_withhold
from triton_rag.serving.calls import Reply, StepContext, Tensors, stack
from triton_rag.serving.request import LLM_ROUTES
from triton_rag.serving.steps.batching import Item
from triton_rag.serving.steps.checking import CheckQueue, closing_text
from triton_rag.serving.steps.generating import GeneratingStep
from triton_rag.serving.steps.pacing import Pacer


class LlmStream(GeneratingStep):
    """Has its own checker, since a step after this one would make every piece of text queue behind checks."""

    def __init__(self, context: StepContext) -> None:
        self._checks = CheckQueue(Checker(context.pipeline), context)
        self._pacer = Pacer(lambda: len(self._in_flight))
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
                    await self._pacer.forward(completion, partial(send, "response"))
            await self._checks.check(request)
        if waits:
            send("sources", request.sources(pipeline))
            send("response", request.answer)
        send("response", closing_text(request, pipeline))
        return stack([{"details": request.details()}])

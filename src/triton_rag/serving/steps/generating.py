"""What `llm` and `llm_stream` share: answers in flight, with their deadlines, cancellation and tickets."""

import asyncio
import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator

from triton_rag.rag.generation.chat import chat_format
from triton_rag.rag.generation.choice import open_generator
from triton_rag.rag.generation.generator import Completion
from triton_rag.rag.generation.model import Prompt
from triton_rag.serving.calls import Reply, StepCall, StepContext, Tensors
from triton_rag.serving.steps.batching import Item, check_still_wanted, read_items

_CANCEL_POLL_SECONDS = 0.05


class GeneratingStep:
    """Works on an event loop of its own, so `submit` returns at once."""

    def __init__(self, context: StepContext) -> None:
        self.context = context
        settings = context.pipeline.llm
        self._generator = open_generator(settings, chat_format(settings), context.runtime.folder)
        self._in_flight: dict[int, list[Completion]] = defaultdict(list)
        self._calls: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._cancel_watch = self._loop.create_task(self._watch_cancellations())
        self._thread = threading.Thread(target=self._loop.run_forever, name="generation", daemon=True)
        self._thread.start()

    async def respond(self, items: list[Item], reply: Reply) -> Tensors:
        """Generates for one call, and returns its last message."""
        raise NotImplementedError

    def submit(self, call: StepCall, reply: Reply) -> None:
        asyncio.run_coroutine_threadsafe(self._serve(call, reply), self._loop)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._fail_calls_in_flight(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    @contextlib.asynccontextmanager
    async def generating(self, item: Item) -> AsyncIterator[Completion]:
        """Gives one row's answer once the LLM has taken the job. Leaving the block ends and records it."""
        request, began = item.request, time.monotonic()
        completion = await self._generator.submit(_prompt(item), request.sampling)
        self._in_flight[request.key].append(completion)
        timer = self._loop.call_later(request.deadline - began, completion.abort, "timeout")
        try:
            if not await completion.begin():
                request.retrieved.candidates, request.ending = [], ""
            yield completion
        finally:
            timer.cancel()
            completion.abort("stop")
        request.record("llm", began)
        request.take_answer(completion.result())

    async def _serve(self, call: StepCall, reply: Reply) -> None:
        if task := asyncio.current_task():
            self._calls.add(task)
            task.add_done_callback(self._calls.discard)
        try:
            outputs = await self._respond_with_ticket(read_items(call), reply)
        except Exception as error:
            reply.fail(error)
        else:
            reply.send(outputs, final=True)

    async def _respond_with_ticket(self, items: list[Item], reply: Reply) -> Tensors:
        ledger, key = self.context.ledger, items[0].request.key
        try:
            check_still_wanted(items, ledger.cancelled([key]), "generation")
            ledger.claim(key, max(item.request.deadline for item in items))
            return await self.respond(items, reply)
        finally:
            # When one row fails, the others must not run on.
            for completion in self._in_flight.pop(key, ()):
                completion.abort("cancelled")
            ledger.leave(key)

    async def _watch_cancellations(self) -> None:
        while True:
            await asyncio.sleep(_CANCEL_POLL_SECONDS)
            for key in self.context.ledger.cancelled(self._in_flight) if self._in_flight else ():
                for completion in self._in_flight[key]:
                    completion.abort("cancelled")

    async def _fail_calls_in_flight(self) -> None:
        self._cancel_watch.cancel()
        await self._generator.close()
        await asyncio.gather(*self._calls, return_exceptions=True)


def _prompt(item: Item) -> Prompt:
    request, inputs = item.request, item.inputs
    return Prompt(
        ids=inputs["input_ids"][: inputs["input_lengths"][0]].tolist(),
        messages=request.messages,
        tokens=request.prompt_tokens,
        thinking=request.thinking,
        max_tokens=inputs["request_output_len"].item(),
    )

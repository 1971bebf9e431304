"""What `llm` and `llm_stream` share: jobs in flight, with their deadlines, cancellation and tickets."""

import asyncio
import contextlib
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator

from triton_rag.engines.client import EngineClient, Generation
from triton_rag.engines.interface import Job
from triton_rag.engines.supervisor import engine_sockets
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.serving.calls import Reply, StepCall, StepContext, Tensors
from triton_rag.serving.steps.batching import Item, check_still_wanted, read_items

_CANCEL_POLL_SECONDS = 0.05


class GeneratingStep:
    """Works on an event loop of its own, so `submit` returns at once."""

    def __init__(self, context: StepContext) -> None:
        self.context = context
        self.tokenizer = ChatFormat(context.pipeline.llm).tokenizer
        self._engines = EngineClient(engine_sockets(context.runtime.folder, context.pipeline.llm))
        self._in_flight: dict[int, list[Generation]] = defaultdict(list)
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
    async def generating(self, item: Item) -> AsyncIterator[Generation]:
        """One row's job. Leaving the block aborts it, and records how it ended."""
        request, began = item.request, time.monotonic()
        generation = await self._engines.submit(_job(item))
        self._in_flight[request.key].append(generation)
        timer = self._loop.call_later(request.deadline - began, generation.abort, "timeout")
        try:
            yield generation
        finally:
            timer.cancel()
            generation.abort("stop")
        request.finish_reason = generation.finish_reason
        request.record("llm", began)
        if generation.first_token_time:
            request.timings_ms["first_token"] = round(
                (generation.first_token_time - request.received) * 1000, 2
            )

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
            for generation in self._in_flight.pop(key, ()):
                generation.abort("cancelled")
            ledger.leave(key)

    async def _watch_cancellations(self) -> None:
        while True:
            await asyncio.sleep(_CANCEL_POLL_SECONDS)
            for key in self.context.ledger.cancelled(self._in_flight) if self._in_flight else ():
                for generation in self._in_flight[key]:
                    generation.abort("cancelled")

    async def _fail_calls_in_flight(self) -> None:
        self._cancel_watch.cancel()
        await self._engines.close()
        await asyncio.gather(*self._calls, return_exceptions=True)


def _job(item: Item) -> Job:
    inputs = item.inputs
    return Job(
        id=uuid.uuid4().hex,
        prompt_ids=inputs["input_ids"][: inputs["input_lengths"][0]].tolist(),
        max_tokens=inputs["request_output_len"].item(),
        temperature=inputs["temperature"].item(),
        top_p=inputs["runtime_top_p"].item(),
        seed=inputs["seed"].item(),
    )

"""What `llm` and `llm_stream` share: answers in flight, with their deadlines, cancellation and tickets."""

import asyncio
import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from functools import partial

import msgspec

from triton_rag.rag.checks.model import Checked
from triton_rag.rag.checks.verdict import is_uncovered
from triton_rag.rag.generation.choice import open_generator
from triton_rag.rag.generation.generator import Completion
from triton_rag.rag.model import Step
from triton_rag.rag.pipeline import Rag
from triton_rag.rag.prepared import Prepared
from triton_rag.rag.steps.loop import Loop
from triton_rag.rag.steps.task import Task
from triton_rag.serving.calls import Reply, StepCall, StepContext, Tensors, stack
from triton_rag.serving.steps.batching import Item, check_still_wanted, read_items
from triton_rag.serving.steps.further import FurtherSearches
from triton_rag.tasks import Tasks

_CANCEL_POLL_SECONDS = 0.05


class GeneratingStep:
    """Works on an event loop of its own, so `submit` returns at once."""

    # Whether a later step gives back the ticket of a request that did not fail.
    hands_on_ticket = False

    def __init__(self, context: StepContext) -> None:
        self.context = context
        rag = Rag(context.pipeline)
        self._generator = open_generator(context.pipeline.llm, rag.chat, context.runtime.folder)
        self._steps, self._further = Loop(rag, self._generator), FurtherSearches(context.pipeline.server)
        # For each request, the functions that abort its jobs. They take the reason.
        self._in_flight: dict[int, list[Callable[[str], object]]] = defaultdict(list)
        self._calls = Tasks()
        self._loop = asyncio.new_event_loop()
        self._cancel_watch = self._loop.create_task(self._watch_cancellations())
        self._thread = threading.Thread(target=self._loop.run_forever, name="generation", daemon=True)
        self._thread.start()

    async def respond(self, items: list[Item], reply: Reply) -> Tensors:
        """Generates for one call, and returns its last message."""
        raise NotImplementedError

    def submit(self, call: StepCall, reply: Reply) -> None:
        self._loop.call_soon_threadsafe(self._calls.start, self._serve(call, reply))

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._fail_calls_in_flight(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    async def settle_sources(self, item: Item, reply: Reply) -> None:
        """Takes any further steps, and gives a finish reason to a request that needs no answer written."""
        request, is_out_of_time = item.request, False
        if request.coverage_prompt or request.leads:
            settling = asyncio.create_task(self._cover_and_step(item, reply))
            self._in_flight[request.key].append(settling.cancel)
            await asyncio.wait([settling], timeout=request.deadline - time.monotonic())
            if settling.cancel() or settling.cancelled():
                await asyncio.wait([settling])
                request.end_unanswered("timeout" if time.monotonic() >= request.deadline else "cancelled")
            else:
                is_out_of_time = settling.result()
        request.coverage_prompt = request.leads = None
        pipeline = self.context.pipeline.for_collection(request.retrieved.collection)
        if request.signs and is_uncovered(request.signs, pipeline):
            # The search that there was no time for might have found the answer.
            if is_out_of_time:
                request.end_unanswered("timeout")
            else:
                request.take_verdict(Checked("uncovered", withheld=True))
        if request.finish_reason:
            item.drop_head_start()

    async def _cover_and_step(self, item: Item, reply: Reply) -> bool:
        """Returns whether a search was left out for lack of time."""

        def announce(step: Step) -> None:
            # Unless they ask for this, callers expect the sources in the first message.
            if request.progress and request.route == "rag_stream":
                reply.send(stack([{"step": msgspec.json.encode(step).decode()}]), final=False)

        request, first = item.request, item.request.prepared(item.prompt)
        if first.coverage_prompt:
            await self._cover(item, first)
        began = time.monotonic()
        task = Task(
            request.question,
            request.retrieved.collection,
            request.max_tokens,
            request.sampling.json_schema,
            last_search=(began + request.deadline) / 2,
            prepare_again=partial(self._further.prepare, request),
            announce=announce,
            before_job=item.drop_head_start,
            steps=request.steps,
        )
        if (last := await self._steps.run(task, first)) is not first:
            request.take_prepared(replace(last, steps=task.steps))
            item.later_prompt = last.prompt
        if task.tokens:
            request.record("steps", began)
        return task.is_out_of_time

    async def _cover(self, item: Item, prepared: Prepared) -> None:
        """With slots to spare, the answer starts at once, and nothing reads it before the verdict."""
        request, ledger, began = item.request, self.context.ledger, time.monotonic()
        if self.context.pipeline.llm.shares_prefixes_in_flight and ledger.borrow_ticket(request.key):
            item.head_start = await self._submit(item)
        try:
            await self._steps.cover(prepared)
        finally:
            if item.head_start:
                ledger.return_row_ticket(request.key)
        request.record("coverage", began)

    @contextlib.asynccontextmanager
    async def generating(self, item: Item) -> AsyncIterator[Completion]:
        """Gives one row's answer once the LLM has taken the job. Leaving the block ends and records it."""
        request, began = item.request, time.monotonic()
        completion, item.head_start = item.head_start or await self._submit(item), None
        timer = self._loop.call_later(request.deadline - began, completion.abort, "timeout")
        try:
            if not await completion.begin():
                request.retrieved.candidates, request.ending = [], ""
            yield completion
        finally:
            timer.cancel()
            completion.abort("stop")
        request.record("llm", began)
        written = completion.result()
        # A token that was written before the verdict could not be shown until now.
        shown = written.first_token_time and max(written.first_token_time, began)
        request.take_answer(replace(written, first_token_time=shown))
        if request.signs and request.finish_reason == "no_answer":
            request.take_verdict(Checked("declined"))

    async def _submit(self, item: Item) -> Completion:
        completion = await self._generator.submit(item.prompt, item.request.sampling)
        self._in_flight[item.request.key].append(completion.abort)
        return completion

    async def _serve(self, call: StepCall, reply: Reply) -> None:
        try:
            outputs = await self._respond_with_ticket(read_items(call), reply)
        except Exception as error:
            reply.fail(error)
        else:
            reply.send(outputs, final=True)

    async def _respond_with_ticket(self, items: list[Item], reply: Reply) -> Tensors:
        ledger, key, keeps_ticket = self.context.ledger, items[0].request.key, False
        try:
            check_still_wanted(items, ledger.cancelled([key]), "generation")
            ledger.claim(key, max(item.request.deadline for item in items))
            outputs, keeps_ticket = await self.respond(items, reply), self.hands_on_ticket
            return outputs
        finally:
            # When one row fails, the others must not run on.
            for abort in self._in_flight.pop(key, ()):
                abort("cancelled")
            if keeps_ticket:
                ledger.unclaim(key)
            else:
                ledger.leave(key)

    async def _watch_cancellations(self) -> None:
        while True:
            await asyncio.sleep(_CANCEL_POLL_SECONDS)
            for key in self.context.ledger.cancelled(self._in_flight) if self._in_flight else ():
                for abort in self._in_flight[key]:
                    abort("cancelled")

    async def _fail_calls_in_flight(self) -> None:
        self._cancel_watch.cancel()
        await self._generator.close()
        await self._further.close()
        await asyncio.gather(*self._calls, return_exceptions=True)

"""What `postprocessor` and `llm_stream` share: checking finished answers, and closing their requests."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from triton_rag.rag.checks.checker import Checker
from triton_rag.rag.checks.model import Draft
from triton_rag.serving.calls import StepContext
from triton_rag.serving.request import Request
from triton_rag.serving.steps.batching import exiting_without_gpu
from triton_rag.settings.pipeline import Pipeline

# Each answer keeps its slot until its whole batch is done.
_MOST_CHECKED_AT_ONCE = 16
# The wait for a larger batch stays a small share of an answer's time, since both grow with the load.
_FEW_IN_FLIGHT, _SECONDS_FOR_EACH_MORE, _LONGEST_WAIT_SECONDS = 16, 0.001, 0.2


def wait_for_more(context: StepContext, unchecked: int) -> None:
    """Lets answers gather. Each call of the checker stalls an LLM on its card, however few it reads."""
    pipeline = context.pipeline
    if unchecked < _MOST_CHECKED_AT_ONCE and set(pipeline.checker_gpus) & set(pipeline.llm.gpus):
        more = max(0, context.ledger.tickets_out() - _FEW_IN_FLIGHT)
        time.sleep(min(more * _SECONDS_FOR_EACH_MORE, _LONGEST_WAIT_SECONDS))


class CheckQueue:
    """Checks answers for an event loop. Those that end while the checker is busy make its next batch."""

    def __init__(self, checker: Checker, context: StepContext) -> None:
        checker.warm_up()
        self._checker, self._context, self._unchecked = checker, context, deque[Request]()
        # Not a lock, which would let one answer go on for each turn of a busy loop.
        self._thread = ThreadPoolExecutor(1, "checks")

    async def check(self, request: Request) -> None:
        if request.signs:
            self._unchecked.append(request)
            await asyncio.wrap_future(self._thread.submit(self._check_with_others, request))

    def _check_with_others(self, request: Request) -> None:
        # If a batch fails, each of its other requests comes here to be checked again.
        if "checks" in request.timings_ms:
            return
        wait_for_more(self._context, len(self._unchecked))
        taken = [self._unchecked.popleft() for _ in range(min(len(self._unchecked), _MOST_CHECKED_AT_ONCE))]
        try:
            check_answers(self._checker, [request, *(each for each in taken if each is not request)])
        except Exception:
            # The fault may be another's.
            check_answers(self._checker, [request])


def check_answers(checker: Checker, requests: Sequence[Request]) -> None:
    """Checks those that the LLM answered from sources, as one batch."""
    began = time.monotonic()
    due = [(r, r.signs) for r in requests if r.signs and _is_written(r)]
    drafts = [
        Draft(
            r.answer,
            [c.passage for c in r.retrieved.candidates],
            signs,
            r.sampling.json_schema,
            r.retrieved.collection,
            r.finish_reason == "stop",
        )
        for r, signs in due
    ]
    with exiting_without_gpu():
        results = checker.check(drafts)
    for (request, _), checked in zip(due, results, strict=True):
        request.take_verdict(checked)
        request.record("checks", began)


def _is_written(request: Request) -> bool:
    """One that was cancelled or timed out before its first word keeps that as its reason."""
    return request.finish_reason == "stop" or (bool(request.answer) and request.finish_reason != "no_answer")


def closing_text(request: Request, pipeline: Pipeline) -> str:
    """Returns what follows the LLM's own words, or stands in for them."""
    if request.finish_reason != "no_answer":
        return request.ending and f"\n\n{request.ending}"
    no_answer_text = pipeline.for_collection(request.retrieved.collection).context.no_answer_text
    # Chat clients show no details, so a question that could not be searched or counted says why here.
    shortfall = request.signs and request.signs.shortfall
    if cause := (None if request.closest else request.retrieved.warning) or shortfall:
        no_answer_text += f" ({cause})"
    return "" if request.answer else no_answer_text

"""What the steps between `admit` and the answer share: deadlines, cancellation, timing and tickets."""

import contextlib
import logging
import os
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import msgspec

from triton_rag.errors import InvalidRequest, RagError, Unavailable
from triton_rag.models.onnx_session import GpuLost
from triton_rag.rag.generation.generator import Completion
from triton_rag.rag.generation.model import Prompt
from triton_rag.serving.calls import Cancelled, Expired, Row, Step, StepCall, Tensors, naming_row, stack
from triton_rag.serving.request import Request, decode_request

log = logging.getLogger(__name__)

_YOUNG_SHARE = 0.05


@dataclass
class Item:
    """One row of one call."""

    request: Request
    inputs: Tensors
    # The answer, if it was started beside the coverage question. It takes the row's slot in the engine.
    head_start: Completion | None = None
    later_prompt: Prompt | None = None

    @property
    def prompt(self) -> Prompt:
        """The one that `prompt_builder` gave, unless further steps have replaced it."""
        request, inputs = self.request, self.inputs
        return self.later_prompt or Prompt(
            ids=inputs["input_ids"][: inputs["input_lengths"][0]].tolist(),
            messages=request.messages,
            tokens=request.prompt_tokens,
            thinking=request.thinking,
            max_tokens=inputs["request_output_len"].item(),
        )

    def drop_head_start(self) -> None:
        if self.head_start:
            self.head_start.abort("cancelled")
        self.head_start = None


def read_items(call: StepCall) -> list[Item]:
    try:
        requests = [decode_request(row[0]) for row in call.inputs["request"]]
    except msgspec.DecodeError:
        raise InvalidRequest("this model is a step of the ensembles; call rag_pipeline instead") from None
    # Once Triton has given up on a paused step, it can pass on that step's reply to an earlier request.
    if call.id and call.id != requests[0].id:
        raise Unavailable("Triton has mixed up two requests; try again shortly")
    return [
        Item(request, {name: rows[i] for name, rows in call.inputs.items()})
        for i, request in enumerate(requests)
    ]


def check_still_wanted(
    items: Sequence[Item], cancelled: Collection[int], stage: str, expiry: type[Expired] = Expired
) -> None:
    if items[0].request.key in cancelled:
        raise Cancelled(f"the request was cancelled before {stage}")
    for row, item in enumerate(items):
        if time.monotonic() >= item.request.deadline:
            expired = expiry(f"the request's timeout_ms expired before {stage}")
            raise naming_row(expired, row, len(items))


@contextlib.contextmanager
def exiting_without_gpu() -> Iterator[None]:
    """`health` and the watchdog see a dead step, but not one that fails every request."""
    try:
        yield
    except GpuLost as error:
        log.error("%s", error)
        os._exit(1)


class BatchingStep(Step):
    """Processes the rows of all waiting calls as one batch."""

    name: ClassVar[str]

    def check(self, request: Request) -> None:
        """Raises for a request that would fail `process`, so that its batch need not be done again."""

    def process(self, items: list[Item]) -> list[Row]:
        """Updates each request, and returns its other outputs. It may be called again on the same items."""
        raise NotImplementedError

    def finish(self, request: Request) -> Row:
        """Outputs that must include this stage's own timing."""
        return {"request": request}

    def run(self, calls: Sequence[StepCall]) -> list[Tensors | Exception]:
        began = time.monotonic()
        try:
            groups = [read_items(call) for call in calls]
        except RagError as error:
            return [error] if len(calls) == 1 else [self.run([call])[0] for call in calls]
        keys = [items[0].request.key for items in groups]
        # Renewing is a write that other processes wait for, and a young request's lease is nearly whole.
        oldest = min(items[0].request.received for items in groups)
        if began - oldest > _YOUNG_SHARE * self.context.pipeline.admission.claim_seconds:
            self.context.ledger.renew(keys)
        errors = self._refused(groups, self.context.ledger.cancelled(keys))
        outputs = self._process_groups({i: items for i, items in enumerate(groups) if i not in errors})
        results: list[Tensors | Exception] = []
        for i, items in enumerate(groups):
            result = errors[i] if i in errors else outputs[i]
            if isinstance(result, Exception):
                # One that is here for a further search is `llm`'s to end.
                if not items[0].request.question.searches:
                    self.context.ledger.leave(keys[i])
                results.append(result)
                continue
            for item, row in zip(items, result, strict=True):
                item.request.record(self.name, began)
                row.update(self.finish(item.request))
            results.append(stack(result))
        return results

    def _refused(self, groups: list[list[Item]], cancelled: set[int]) -> dict[int, Exception]:
        errors: dict[int, Exception] = {}
        for i, items in enumerate(groups):
            try:
                check_still_wanted(items, cancelled, self.name)
                self._check_rows(items)
            except Exception as error:
                errors[i] = error
        return errors

    def _check_rows(self, items: list[Item]) -> None:
        for row, item in enumerate(items):
            try:
                self.check(item.request)
            except RagError as error:
                raise naming_row(error, row, len(items)) from None

    def _process_groups(self, groups: dict[int, list[Item]]) -> dict[int, list[Row] | Exception]:
        batch = [item for items in groups.values() for item in items]
        try:
            with exiting_without_gpu():
                rows = iter(self.process(batch) if batch else [])
        except Exception as error:
            # Find out which row it was, so that the other calls do not fail with it.
            return {
                i: error if len(batch) == 1 else self._process_singly(items) for i, items in groups.items()
            }
        return {i: [next(rows) for _ in items] for i, items in groups.items()}

    def _process_singly(self, items: list[Item]) -> list[Row] | Exception:
        rows: list[Row] = []
        for item in items:
            try:
                rows += self.process([item])
            except Exception as error:
                return naming_row(error, len(rows), len(items))
        return rows

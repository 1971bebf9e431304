"""The only code that touches Triton's Python API. Each model.py binds a step to one of these classes."""

import asyncio  # noqa: F401 - Triton's stub would otherwise import it in the first request, for 25 ms
import contextlib
import gc
import json
import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import triton_python_backend_utils as pb_utils

from triton_rag.errors import InvalidRequest, RagError, Unavailable
from triton_rag.protocol.errors import tagged
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.serving.calls import Cancelled, StepCall, StepContext, Tensors
from triton_rag.serving.quirks.hand_over import HandOver
from triton_rag.serving.quirks.triton_counts import read_triton_counts
from triton_rag.serving.runtime import Runtime, mark_abandoned
from triton_rag.serving.telemetry.metrics import Family, Metrics
from triton_rag.serving.telemetry.outcomes import Outcomes
from triton_rag.settings.pipeline import rendered_pipeline

# These are names, because the stub fills in `pb_utils` only after it has imported the model.
_CODES: dict[type, str] = {InvalidRequest: "INVALID_ARG", Unavailable: "UNAVAILABLE", Cancelled: "CANCELLED"}


class StepModel:
    """Runs a step that works out each batch's answers before `execute` returns."""

    step_class: ClassVar[Any]

    def initialize(self, args: dict[str, str]) -> None:
        instance = args["model_instance_name"]
        logging.basicConfig(format=f"%(asctime)s %(levelname)s {args['model_name']}: %(message)s")
        logging.getLogger("triton_rag").setLevel(logging.INFO)
        runtime = Runtime.of_this_server()
        try:
            pipeline = rendered_pipeline(Path(args["model_repository"]).parent)
            gpu = int(args["model_instance_device_id"]) if args["model_instance_kind"] == "GPU" else None
            # Instances on different cards may share a name.
            self._metrics = Metrics(_create_family, instance if gpu is None else f"{instance}_gpu{gpu}")
            self._outcomes = Outcomes(args["model_name"], self._metrics, pipeline.monitoring.log_requests)
            self.step = self.step_class(
                StepContext(
                    pipeline, runtime, TicketLedger(runtime.ledger_file, pipeline), self._metrics, gpu
                )
            )
        except Exception as error:
            runtime.report_failure(instance, f"{args['model_name']} did not load: {error}")
            raise
        # A full collection would otherwise walk every library's objects, in the middle of some request.
        gc.collect()
        gc.freeze()
        model, mark = args["model_name"], runtime.announce_step(args["model_name"])
        self._hand_over = HandOver(
            lambda: read_triton_counts(pipeline.server)[model]["BACKEND"], partial(mark_abandoned, mark)
        )

    def execute(self, requests: list[Any]) -> None:
        calls = [_call(request) for request in requests]
        replies = [
            _SenderReply(request.get_response_sender(), call, self._outcomes)
            for request, call in zip(requests, calls, strict=True)
        ]
        endings: list[Callable[[], None]] = []
        self._hand_over.after_return(requests[0], partial(_end_each, endings, replies))
        # An error's traceback would keep this frame, and with it the requests.
        del requests
        endings += self._work(calls, replies)
        # If Triton took this return for its next batch's, those requests would wait until the restart.
        self._hand_over.wait_until_safe()

    def _work(self, calls: list[StepCall], replies: list["_SenderReply"]) -> list[Callable[[], None]]:
        """Returns what is left to do for each call, once it is safe to reply."""
        began = time.monotonic()
        results = self.step.run(calls)
        self._outcomes.record_batch(time.monotonic() - began)
        return [
            partial(reply.fail, result)
            if isinstance(result, Exception)
            else partial(reply.send, result, True)
            for reply, result in zip(replies, results, strict=True)
        ]

    def finalize(self) -> None:
        self._metrics.stop_sampling()
        self.step.close()
        self._metrics.close()


class DeferredStepModel(StepModel):
    """Runs a step that answers after `execute` returns, so that the engine can batch requests in flight."""

    def _work(self, calls: list[StepCall], replies: list["_SenderReply"]) -> list[Callable[[], None]]:
        return [partial(self.step.submit, call, reply) for call, reply in zip(calls, replies, strict=True)]


class _SenderReply:
    def __init__(self, sender: Any, call: StepCall, outcomes: Outcomes) -> None:
        self._sender, self._call, self._outcomes = sender, call, outcomes

    def send(self, outputs: Tensors, final: bool) -> None:
        self._send(outputs, pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL if final else 0)

    def fail(self, error: Exception) -> None:
        self._send(error, pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

    def _send(self, result: Tensors | Exception, flags: int) -> None:
        self._outcomes.record(self._call, result)
        response = _response(result)
        # `send` drops the outputs that were not asked for, without the GIL. On Python 3.12, freeing one there
        # kills the process, so they are held until it is done.
        outputs = response.output_tensors()
        self._sender.send(response, flags=flags)
        del outputs


def _end_each(endings: list[Callable[[], None]], replies: list[_SenderReply]) -> None:
    # There are no endings if `execute` raised, and then Triton has failed the requests itself.
    for end, reply in zip(endings, replies, strict=False):
        try:
            end()
        except Exception as error:
            with contextlib.suppress(pb_utils.TritonModelException):
                reply.fail(error)


def _create_family(family: Family) -> Any:
    kind = getattr(pb_utils.MetricFamily, family.kind)
    return pb_utils.MetricFamily(name=family.name, description=family.help, kind=kind)


def _call(request: Any) -> StepCall:
    # The arrays are copied, because they point into shared memory that is freed with the request.
    inputs = {tensor.name(): tensor.as_numpy().copy() for tensor in request.inputs()}
    return StepCall(inputs, _text(request.request_id), json.loads(_text(request.parameters) or "{}"))


def _text(getter: Any) -> str:
    """Reads a request's field. Invalid UTF-8 is replaced, so that it cannot fail the rest of the batch."""
    try:
        return str(getter())
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")


def _response(result: Tensors | Exception) -> Any:
    if not isinstance(result, Exception):
        return pb_utils.InferenceResponse([pb_utils.Tensor(name, array) for name, array in result.items()])
    if not isinstance(result, RagError):
        result = RagError(f"internal error: {type(result).__name__}: {result}")
    name = next((name for kind, name in _CODES.items() if isinstance(result, kind)), "INTERNAL")
    message = tagged(result).encode(errors="replace").decode()
    return pb_utils.InferenceResponse(
        error=pb_utils.TritonError(message, getattr(pb_utils.TritonError, name))
    )

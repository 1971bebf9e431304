"""The only code that touches Triton's Python API. Each model.py binds a step to one of these classes."""

import asyncio  # noqa: F401 - Triton's stub would otherwise import it in the first request, for 25 ms
import json
import logging
import time
from pathlib import Path
from typing import Any, ClassVar

import triton_python_backend_utils as pb_utils

from triton_rag.errors import InvalidRequest, RagError, Unavailable
from triton_rag.protocol.errors import tagged
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.serving.calls import Cancelled, StepCall, StepContext, Tensors
from triton_rag.serving.quirks.pauses import Pauses
from triton_rag.serving.runtime import Runtime
from triton_rag.serving.telemetry.metrics import Family, Metrics
from triton_rag.serving.telemetry.outcomes import Outcomes
from triton_rag.settings.pipeline import rendered_pipeline

# These are names, because the stub fills in `pb_utils` only after it has imported the model.
_CODES: dict[type, str] = {InvalidRequest: "INVALID_ARG", Unavailable: "UNAVAILABLE", Cancelled: "CANCELLED"}


class StepModel:
    """Runs a step that answers each batch before `execute` returns."""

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
        self._pauses = Pauses(runtime.announce_step(args["model_name"]))
        self._pauses.watch()

    def execute(self, requests: list[Any]) -> list[Any] | None:
        try:
            return self._execute(requests)
        finally:
            self._pauses.wait_out()

    def _execute(self, requests: list[Any]) -> list[Any] | None:
        began, calls = time.monotonic(), [_call(request) for request in requests]
        results = self.step.run(calls)
        self._outcomes.record_batch(time.monotonic() - began)
        for call, result in zip(calls, results, strict=True):
            self._outcomes.record(call, result)
        return [_response(result) for result in results]

    def finalize(self) -> None:
        self._metrics.stop_sampling()
        self.step.close()
        self._metrics.close()


class DeferredStepModel(StepModel):
    """Runs a step that answers after `execute` returns, so that the engine can batch requests in flight."""

    def _execute(self, requests: list[Any]) -> None:
        for request in requests:
            call, sender = _call(request), request.get_response_sender()
            self.step.submit(call, _SenderReply(sender, call, self._outcomes, self._pauses))


class _SenderReply:
    def __init__(self, sender: Any, call: StepCall, outcomes: Outcomes, pauses: Pauses) -> None:
        self._sender, self._call, self._outcomes, self._pauses = sender, call, outcomes, pauses

    def send(self, outputs: Tensors, final: bool) -> None:
        self._send(outputs, pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL if final else 0)

    def fail(self, error: Exception) -> None:
        self._send(error, pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

    def _send(self, result: Tensors | Exception, flags: int) -> None:
        self._outcomes.record(self._call, result)
        self._pauses.wait_out()
        self._sender.send(_response(result), flags=flags)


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

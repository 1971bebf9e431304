"""The only code that touches Triton's Python API. Each model.py binds a step to one of these classes."""

import json
import logging
import traceback
from pathlib import Path
from typing import Any, ClassVar

import triton_python_backend_utils as pb_utils

from triton_rag.errors import InvalidRequest, RagError, Unavailable
from triton_rag.serving.calls import Call, Cancelled, StepContext, Tensors
from triton_rag.serving.ledger import Ledger
from triton_rag.serving.runtime import Runtime
from triton_rag.settings.pipeline import RENDERED_FILE, Pipeline, load_pipeline

log = logging.getLogger(__name__)

# By name, because the stub fills in `pb_utils` only after it has imported the model.
_CODES: dict[type, str] = {InvalidRequest: "INVALID_ARG", Unavailable: "UNAVAILABLE", Cancelled: "CANCELLED"}


class StepModel:
    """Answers before `execute` returns."""

    step_class: ClassVar[Any]

    def initialize(self, args: dict[str, str]) -> None:
        instance = args["model_instance_name"]
        logging.basicConfig(format=f"%(asctime)s %(levelname)s {args['model_name']}: %(message)s")
        logging.getLogger("triton_rag").setLevel(logging.INFO)
        runtime = Runtime.of_this_server()
        try:
            pipeline = _pipeline_beside(Path(args["model_repository"]))
            gpu = int(args["model_instance_device_id"]) if args["model_instance_kind"] == "GPU" else None
            self.step = self.step_class(
                StepContext(pipeline, runtime, Ledger(runtime.ledger_file, pipeline), gpu)
            )
        except Exception as error:
            runtime.report_failure(instance, f"{args['model_name']} did not load: {error}")
            raise
        self._alive = runtime.announce_step(instance)

    def execute(self, requests: list[Any]) -> list[Any] | None:
        return [_response(result) for result in self.step.run([_call(request) for request in requests])]

    def finalize(self) -> None:
        self.step.close()


class DeferredStepModel(StepModel):
    """Hands each request over and answers later, so that the engine batches in flight."""

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            self.step.submit(_call(request), _SenderReply(request.get_response_sender()))


class _SenderReply:
    def __init__(self, sender: Any) -> None:
        self._sender = sender

    def send(self, outputs: Tensors, final: bool) -> None:
        self._sender.send(
            _response(outputs), flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL if final else 0
        )

    def fail(self, error: Exception) -> None:
        self._sender.send(_response(error), flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)


def _pipeline_beside(model_folder: Path) -> Pipeline:
    rendered = model_folder.parent / RENDERED_FILE
    return Pipeline.model_validate_json(rendered.read_bytes()) if rendered.exists() else load_pipeline("cpu")


def _call(request: Any) -> Call:
    # Copies, because the arrays point into shared memory that is freed with the request.
    inputs = {tensor.name(): tensor.as_numpy().copy() for tensor in request.inputs()}
    return Call(inputs, _text(request.request_id), json.loads(_text(request.parameters) or "{}"))


def _text(getter: Any) -> str:
    """Bytes that are not UTF-8 must not fail the other requests of a batch."""
    try:
        return str(getter())
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")


def _response(result: Tensors | Exception) -> Any:
    if not isinstance(result, Exception):
        return pb_utils.InferenceResponse([pb_utils.Tensor(name, array) for name, array in result.items()])
    message = str(result)
    if not isinstance(result, RagError):
        # The message may quote the request, so only the caller gets it.
        log.error("%s in\n%s", type(result).__name__, "".join(traceback.format_tb(result.__traceback__)))
        message = f"internal error: {type(result).__name__}: {result}"
    code = getattr(pb_utils.TritonError, _CODES.get(type(result), "INTERNAL"))
    return pb_utils.InferenceResponse(
        error=pb_utils.TritonError(message.encode(errors="replace").decode(), code)
    )

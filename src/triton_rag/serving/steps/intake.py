"""Validates a call, stamps it, and turns it into the one `request` tensor that later steps read."""

import time
import uuid

from triton_rag.errors import InvalidRequest
from triton_rag.protocol.call import PRIORITY_COPY, check_priority
from triton_rag.serving.calls import Step, StepCall, Tensors, naming_row, stack
from triton_rag.serving.request import Route
from triton_rag.serving.validation import read_request

# Each ensemble maps its text to its own input, which is how we know the route.
_ROUTE_INPUTS: dict[str, Route] = {
    "query": "rag_pipeline",
    "stream_query": "rag_stream",
    "search_query": "rag_search",
    "embed_query": "rag_embed",
    "text_input": "llm_text",
    "stream_text_input": "llm_text_stream",
}
_MAX_ID_CHARS = 256


class Intake(Step):
    def answer(self, call: StepCall) -> Tensors:
        received = time.monotonic()
        _check_envelope(call)
        if len(text_inputs := _ROUTE_INPUTS.keys() & call.inputs.keys()) != 1:
            raise InvalidRequest("this model is a step of the ensembles; call rag_pipeline instead")
        text_input = text_inputs.pop()
        route, rows = _ROUTE_INPUTS[text_input], len(call.inputs[text_input])
        request_id, pipeline = call.id or uuid.uuid4().hex, self.context.pipeline
        if route.endswith("_stream") and rows > 1:
            raise InvalidRequest(f"{route} takes one row, not {rows}; send a request for each question")

        requests = []
        for row in range(rows):
            inputs = {name: values[row] for name, values in call.inputs.items()}
            try:
                requests.append(read_request(inputs, text_input, route, request_id, received, pipeline))
            except InvalidRequest as error:
                raise naming_row(error, row, rows) from None

        ledger, priority = self.context.ledger, call.parameters.get(PRIORITY_COPY, 2)
        if route in ("rag_search", "rag_embed"):
            key = ledger.enter_search(request_id, rows, priority)
        else:
            key = ledger.enter_queue(request_id, min(request.deadline for request in requests), priority)
        for request in requests:
            request.key = key
            request.record("intake", received)
        return stack([{"request": request} for request in requests])


def _check_envelope(call: StepCall) -> None:
    if len(call.id) > _MAX_ID_CHARS or not call.id.isprintable():
        raise InvalidRequest(f"the request's id must be at most {_MAX_ID_CHARS} printable characters")
    # On /generate, a key that is not an input arrives as a parameter, and would be ignored silently.
    if "priority" in call.parameters:
        raise InvalidRequest("Triton ignores priority on /generate routes; use /infer, gRPC or the gateway")
    check_priority(call.parameters.get(PRIORITY_COPY))
    if unknown := sorted(call.parameters.keys() - {"id", PRIORITY_COPY}):
        raise InvalidRequest(f"unknown key {unknown[0][:80]!r}; GET /v2/models/NAME lists a route's inputs")

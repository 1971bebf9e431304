"""Reads a call's questions as `intake` will, so that what it would refuse is never sent.

Triton copies a request into shared memory before any step can refuse it, and never gives that memory back.
"""

from typing import Any

from triton_rag.errors import InvalidRequest
from triton_rag.protocol.call import Tensor
from triton_rag.protocol.options import option_named
from triton_rag.rag.model import Question
from triton_rag.serving.calls import naming_row
from triton_rag.serving.request import LLM_ROUTES, Route
from triton_rag.serving.validation import read_request
from triton_rag.settings.pipeline import Pipeline


def read_questions(route: Route, inputs: dict[str, Tensor], pipeline: Pipeline) -> list[Question]:
    """Returns each row's question. Inputs that are numbers are small, and are left for Triton to check."""
    text_input = "text_input" if route in LLM_ROUTES else "query"
    rows = inputs[text_input].shape[0]
    texts = {
        name: _rows(name, tensor, rows)
        for name, tensor in inputs.items()
        if option_named(name).datatype == "BYTES"
    }
    questions = []
    for row in range(rows):
        given: Any = {name: values[row] for name, values in texts.items()}
        try:
            questions.append(read_request(given, text_input, route, "", 0, pipeline).question)
        except InvalidRequest as error:
            raise naming_row(error, row, rows) from None
    return questions


def _rows(name: str, tensor: Tensor, rows: int) -> list[list[bytes]]:
    width = tensor.shape[1] if option_named(name).repeated else 1
    values = [each.encode(errors="surrogatepass") if isinstance(each, str) else each for each in tensor.data]
    if tensor.shape != [rows, width] or not all(isinstance(value, bytes) for value in values):
        raise InvalidRequest(f"{name[:80]} must have one string for each row of query")
    return [values[row * width : (row + 1) * width] for row in range(rows)]

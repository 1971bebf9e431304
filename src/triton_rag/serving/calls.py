"""The interface between Triton and a step: a step takes named arrays, and returns named arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from triton_rag.errors import Overloaded, RagError, Unavailable
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.serving.request import Request, encode_request
from triton_rag.serving.runtime import Runtime
from triton_rag.serving.telemetry.metrics import Metrics
from triton_rag.settings.pipeline import Pipeline

Tensors = dict[str, NDArray[Any]]
# One row's outputs: a Request, a string or an array for each name.
Row = dict[str, Any]


class Cancelled(RagError):
    """The request was named in `rag_cancel` before it reached the engine."""

    code, status = "cancelled", 503


class Expired(Unavailable):
    """The request's own `timeout_ms` ran out before it reached the engine."""

    code = "timeout"


class ExpiredInQueue(Expired):
    """The timeout ran out during the wait for admission, which means that the server is overloaded."""

    code, status = Overloaded.code, Overloaded.status


@dataclass(frozen=True)
class StepContext:
    pipeline: Pipeline
    runtime: Runtime
    ledger: TicketLedger
    metrics: Metrics
    # The GPU that Triton gave this instance, or None on the CPU.
    gpu: int | None = None


@dataclass(frozen=True)
class StepCall:
    """One Triton request. The first axis of each input is its rows."""

    inputs: Tensors
    id: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)


class Reply(Protocol):
    """Answers a call after `execute` has returned."""

    def send(self, outputs: Tensors, final: bool) -> None: ...

    def fail(self, error: Exception) -> None: ...


class Step:
    """Answers a batch of calls at once."""

    def __init__(self, context: StepContext) -> None:
        self.context = context

    def run(self, calls: Sequence[StepCall]) -> list[Tensors | Exception]:
        """Returns each call's outputs, or the exception that fails that call alone."""
        results: list[Tensors | Exception] = []
        for call in calls:
            try:
                results.append(self.answer(call))
            except Exception as error:
                results.append(error)
        return results

    def answer(self, call: StepCall) -> Tensors:
        raise NotImplementedError

    def close(self) -> None:
        pass


def naming_row(error: Exception, row: int, rows: int) -> Exception:
    """Returns an error that says which row is at fault, if the call has several."""
    if rows > 1 and isinstance(error, RagError):
        # A subclass's constructor may take other arguments, so the copy is made without it.
        named = type(error).__new__(type(error), f"row {row}: {error}")
        vars(named).update(vars(error), row=row)
        return named
    return error


def stack(rows: Sequence[Row]) -> Tensors:
    return {name: _stack_column([row[name] for row in rows]) for name in rows[0]}


def _stack_column(values: list[Any]) -> NDArray[Any]:
    if isinstance(values[0], Request):
        return np.array([[encode_request(value)] for value in values], dtype=object)
    if isinstance(values[0], str):
        return np.array([[value.encode()] for value in values], dtype=object)
    # Arrays of different lengths are padded with zeros.
    column = np.zeros(
        (len(values), *map(max, zip(*(value.shape for value in values), strict=True))), values[0].dtype
    )
    for target, value in zip(column, values, strict=True):
        target[tuple(map(slice, value.shape))] = value
    return column

"""Serves `/v2/models/rag_pipeline/infer` in Triton's own format, with JSON or binary tensors.

The request is read and rebuilt, so nothing reaches Triton that was not checked here.
"""

import io
import struct
from typing import Annotated, Any, Literal, TypedDict

import msgspec
from aiohttp import web

from triton_rag.errors import InvalidRequest
from triton_rag.gateway.errors import HttpError
from triton_rag.gateway.exchange import Exchange, decode, json_response
from triton_rag.gateway.route import Route
from triton_rag.gateway.service import MAX_ROWS, only
from triton_rag.protocol.call import Outputs, Tensor
from triton_rag.protocol.options import Datatype

_JSON_LENGTH = "Inference-Header-Content-Length"
_BINARY = "application/octet-stream"
_NUMBERS = {"BOOL": "<?", "INT32": "<i", "UINT64": "<Q", "FP32": "<f"}
_LENGTH = struct.Struct("<I")
_MAX_INPUTS = 32
# No valid input comes near this. It bounds the time spent on parsing an invalid one.
_MAX_VALUES = 4096


class _Strict(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    pass


class InferTensorParameters(_Strict, frozen=True):
    binary_data_size: int | None = None


class InferTensor(_Strict, frozen=True):
    name: str
    shape: list[int]
    datatype: Datatype
    data: list[Any] = []
    parameters: InferTensorParameters = InferTensorParameters()


class InferOutputParameters(_Strict, frozen=True):
    binary_data: bool | None = None


class InferOutput(_Strict, frozen=True):
    name: Literal["response", "sources", "details"]
    parameters: InferOutputParameters = InferOutputParameters()


class InferParameters(_Strict, frozen=True):
    priority: int = 0
    # In microseconds.
    timeout: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0
    binary_data_output: bool = False


class InferRequest(_Strict, frozen=True):
    inputs: list[InferTensor]
    outputs: list[InferOutput] = []
    parameters: InferParameters = InferParameters()
    id: str = ""


class InferReply(TypedDict):
    id: str
    model_name: str
    model_version: str
    outputs: list[InferTensor]


async def infer(exchange: Exchange) -> web.Response:
    request, inputs = _read(await exchange.request.read(), exchange.request.headers.get(_JSON_LENGTH))
    if "groups" in inputs:
        raise HttpError(403, "groups_denied", "on this route, the key decides the groups; leave out groups")
    if "query" not in inputs or not 1 <= (rows := len(inputs["query"].data)) <= MAX_ROWS:
        raise InvalidRequest(f"the input query is required, with from 1 to {MAX_ROWS} rows")
    exchange.resources.rates.charge(exchange.caller, rows - 1)
    parameters = request.parameters
    messages = exchange.service.retrieve(
        "rag_pipeline", inputs, parameters.priority or None, parameters.timeout
    )
    return _respond(request, await only(messages), request.id or exchange.id)


def _read(body: bytes, json_length: str | None) -> tuple[InferRequest, dict[str, Tensor]]:
    if json_length is not None and not (json_length.isdecimal() and len(json_length) < 12):
        raise InvalidRequest(f"{_JSON_LENGTH} must be a number of bytes")
    stream = io.BytesIO(body)
    request = decode(stream.read(int(json_length or -1)), InferRequest)
    if not len({each.name for each in request.inputs}) == len(request.inputs) <= _MAX_INPUTS:
        raise InvalidRequest("give each of the route's inputs at most once")
    inputs = {each.name: Tensor(each.datatype, each.shape, _values(each, stream)) for each in request.inputs}
    if stream.read(1):
        raise InvalidRequest("the body has more binary data than its inputs declare")
    return request, inputs


def _values(tensor: InferTensor, binary: io.BytesIO) -> list[Any]:
    if (size := tensor.parameters.binary_data_size) is None:
        values = [value for row in tensor.data for value in (row if isinstance(row, list) else [row])]
    else:
        try:
            values = _unpack(_exactly(binary, size), tensor.datatype)
        except (struct.error, EOFError, OverflowError):
            raise InvalidRequest(f"the binary data of {tensor.name[:80]} does not fit its size") from None
    if len(tensor.shape) != 2 or min(tensor.shape) < 1 or tensor.shape[0] * tensor.shape[1] != len(values):
        raise InvalidRequest(f"{tensor.name[:80]} must have a shape [rows, n] that fits its values")
    if len(values) > _MAX_VALUES:
        raise InvalidRequest(f"{tensor.name[:80]} has more than {_MAX_VALUES} values")
    return values


def _unpack(content: bytes, datatype: str) -> list[Any]:
    stream = io.BytesIO(content)
    values: list[Any] = []
    while stream.tell() < len(content) and len(values) <= _MAX_VALUES:
        layout = _NUMBERS.get(datatype, _LENGTH.format)
        (number,) = struct.unpack(layout, stream.read(struct.calcsize(layout)))
        values.append(_exactly(stream, number) if datatype == "BYTES" else number)
    return values


def _exactly(stream: io.BytesIO, size: int) -> bytes:
    if len(content := stream.read(size)) != size:
        raise EOFError
    return content


def _respond(request: InferRequest, outputs: Outputs, reply_id: str) -> web.Response:
    wanted: dict[str, bool | None] = {
        output.name: output.parameters.binary_data for output in request.outputs
    }
    tensors, binary = [], b""
    for name in wanted or outputs:
        rows = outputs[name]
        tensor: dict[str, Any] = {"name": name, "datatype": "BYTES", "shape": [len(rows), 1]}
        if request.parameters.binary_data_output if wanted.get(name) is None else wanted[name]:
            packed = b"".join(_LENGTH.pack(len(row)) + row for row in map(str.encode, rows))
            tensors.append(tensor | {"parameters": {"binary_data_size": len(packed)}})
            binary += packed
        else:
            tensors.append(tensor | {"data": rows})
    reply = {"id": reply_id, "model_name": "rag_pipeline", "model_version": "1", "outputs": tensors}
    if not binary:
        return json_response(reply)
    head = msgspec.json.encode(reply)
    return web.Response(body=head + binary, content_type=_BINARY, headers={_JSON_LENGTH: str(len(head))})


ROUTES = [
    Route(
        "POST",
        "/v2/models/rag_pipeline/infer",
        infer,
        "Answer questions in Triton's own protocol",
        (InferRequest, _BINARY),
        (InferReply, _BINARY),
    )
]

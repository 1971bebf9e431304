"""Calls over Triton's gRPC port, through tritonclient's stubs."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

import grpc
from tritonclient.grpc import MAX_GRPC_MESSAGE_SIZE, InferResult, service_pb2, service_pb2_grpc

from triton_rag.client.relay import CANCEL_SECONDS
from triton_rag.errors import InvalidRequest, RagError
from triton_rag.protocol.call import Outputs, RouteCall, Tensor, cancellation
from triton_rag.protocol.errors import GRPC_CANNOT_CONNECT, triton_error, unreachable

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_GRPC_MESSAGE_SIZE),
    ("grpc.enable_http_proxy", 0),
    # By default, gRPC waits up to two minutes before it reconnects to a server that has restarted.
    ("grpc.max_reconnect_backoff_ms", 1000),
]
_CONTENTS = {
    "BOOL": "bool_contents",
    "BYTES": "bytes_contents",
    "INT32": "int_contents",
    "UINT64": "uint64_contents",
    "FP32": "fp32_contents",
}
_HTTP_STATUS = {
    grpc.StatusCode.INVALID_ARGUMENT: 400,
    grpc.StatusCode.NOT_FOUND: 404,
    grpc.StatusCode.UNAVAILABLE: 503,
    grpc.StatusCode.CANCELLED: 503,
    grpc.StatusCode.DEADLINE_EXCEEDED: 503,
}


class GrpcTransport:
    def __init__(self, address: str) -> None:
        self._address, self._closed = address, False
        self._channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        self._stub = service_pb2_grpc.GRPCInferenceServiceStub(self._channel)

    def receive(self, call: RouteCall, seconds: float | None = None) -> Iterator[Outputs]:
        request, options = _request(call), {"metadata": _metadata(call), "timeout": seconds}
        try:
            if call.streams:
                yield from map(_streamed_outputs, self._stub.ModelStreamInfer(iter([request]), **options))
            else:
                yield call.own_reply(_outputs(self._stub.ModelInfer(request, **options)))
        except grpc.RpcError as error:
            raise _translate(error, self._address) from None

    def cancel(self, call: RouteCall) -> bool:
        return not self._closed and any(
            outputs["cancelled"][0] for outputs in self.receive(cancellation(call), CANCEL_SECONDS)
        )

    def close(self) -> None:
        self._closed = True
        self._channel.close()


class AsyncGrpcTransport:
    """The transport for asyncio. It works only on the event loop that created it."""

    def __init__(self, address: str) -> None:
        self._address, self._closed = address, False
        self._channel = grpc.aio.insecure_channel(address, _CHANNEL_OPTIONS)
        self._stub = service_pb2_grpc.GRPCInferenceServiceStub(self._channel)

    async def receive(self, call: RouteCall, seconds: float | None = None) -> AsyncIterator[Outputs]:
        request, options = _request(call), {"metadata": _metadata(call), "timeout": seconds}
        try:
            if call.streams:
                async for message in self._stub.ModelStreamInfer(iter([request]), **options):
                    yield _streamed_outputs(message)
            else:
                yield call.own_reply(_outputs(await self._stub.ModelInfer(request, **options)))
        except grpc.RpcError as error:
            raise _translate(error, self._address) from None

    async def cancel(self, call: RouteCall) -> bool:
        return not self._closed and any(
            [outputs["cancelled"][0] async for outputs in self.receive(cancellation(call), CANCEL_SECONDS)]
        )

    async def close(self) -> None:
        self._closed = True
        await self._channel.close()


def _request(call: RouteCall) -> Any:
    request = service_pb2.ModelInferRequest(model_name=call.route, id=call.id)
    for name, value in call.parameters().items():
        request.parameters[name].int64_param = value
    for name, tensor in call.inputs.items():
        _add_input(request, name, tensor)
    return request


def _add_input(request: Any, name: str, tensor: Tensor) -> None:
    try:
        added = request.inputs.add(name=name, datatype=tensor.datatype, shape=tensor.shape)
        # Invalid Unicode is sent as it is, so that the server's error can say where it is invalid.
        data = [
            each.encode(errors="surrogatepass") if isinstance(each, str) else each for each in tensor.data
        ]
        getattr(added.contents, _CONTENTS[tensor.datatype]).extend(data)
    except (TypeError, ValueError, OverflowError):
        raise InvalidRequest(f"{name[:80]} has a value that does not fit {tensor.datatype}") from None


def _metadata(call: RouteCall) -> list[tuple[str, str]]:
    return [("traceparent", call.traceparent)] if call.traceparent else []


def _streamed_outputs(message: Any) -> Outputs:
    if message.error_message:
        raise triton_error(message.error_message)
    return _outputs(message.infer_response)


def _outputs(response: Any) -> Outputs:
    result, outputs = InferResult(response), {}
    for output in response.outputs:
        rows = result.as_numpy(output.name)[:, 0].tolist()
        outputs[output.name] = [row.decode() for row in rows] if output.datatype == "BYTES" else rows
    return outputs


def _translate(error: Any, address: str) -> RagError:
    if GRPC_CANNOT_CONNECT in (message := error.details() or error.code().name):
        return unreachable(address, "cannot connect")
    return triton_error(message, _HTTP_STATUS.get(error.code(), 500))

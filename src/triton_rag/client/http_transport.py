"""Calls over HTTP: to Triton's own port, or to the gateway."""

import contextlib
import http.client
import json
import socket
from collections.abc import Iterator
from typing import Any

from triton_rag.client.address import Address
from triton_rag.client.call import Outputs, RouteCall, cancellation
from triton_rag.client.errors import Overloaded, error_for, streamed_error, unreachable
from triton_rag.client.options import option_named
from triton_rag.client.relay import CANCEL_SECONDS
from triton_rag.errors import InvalidRequest, RagError

_OUTPUTS = ("response", "sources", "details")


class _HttpTransport:
    def __init__(self, address: Address, key: str | None = None) -> None:
        self._address = address
        self._headers = {"Content-Type": "application/json"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._sockets: dict[str, socket.socket] = {}

    def close(self) -> None:
        """Each call has a connection of its own, so nothing is left open."""

    def _post(self, call: RouteCall, path: str, body: Any, seconds: float | None = None) -> Iterator[Any]:
        """The reply, or each event of a stream."""
        content = _encode(body)
        try:
            with contextlib.closing(self._address.connection()) as connection:
                connection.request("POST", self._address.prefix + path, content, self._headers)
                connection.sock.settimeout(seconds)
                self._sockets[call.id] = connection.sock
                with connection.getresponse() as response:
                    yield from _replies(response)
        except (OSError, http.client.HTTPException, json.JSONDecodeError) as error:
            raise unreachable(str(self._address), error) from None
        finally:
            self._sockets.pop(call.id, None)


class TritonHttpTransport(_HttpTransport):
    def receive(self, call: RouteCall, seconds: float | None = None) -> Iterator[Outputs]:
        if call.streams:
            # This route takes no Triton parameters. The server refuses a priority, and names the cure.
            body = call.values() | {"id": call.id} | ({"priority": call.priority} if call.priority else {})
            for event in self._post(call, f"/v2/models/{call.route}/generate_stream", body):
                yield {name: [event[name]] for name in _OUTPUTS if name in event}
        else:
            inputs = [{"name": name, **tensor._asdict()} for name, tensor in call.inputs.items()]
            body = {"id": call.id, "parameters": call.parameters(), "inputs": inputs}
            for reply in self._post(call, f"/v2/models/{call.route}/infer", body, seconds):
                yield {output["name"]: output["data"] for output in reply["outputs"]}

    def cancel(self, call: RouteCall) -> bool:
        (outputs,) = self.receive(cancellation(call), CANCEL_SECONDS)
        return outputs["cancelled"][0]


class GatewayTransport(_HttpTransport):
    def receive(self, call: RouteCall) -> Iterator[Outputs]:
        body = {name: json.loads(v) if option_named(name).json else v for name, v in call.values().items()}
        if "groups" in body:
            raise InvalidRequest("at the gateway, the key decides the groups; leave out groups")
        if call.route == "rag_search":
            replies = self._post(call, "/v1/search", body)
        else:
            replies = self._post(call, "/v1/chat/completions", _chat_body(call, body))
        for reply in replies:
            outputs = {name: [json.dumps(reply[name])] for name in ("sources", "details") if name in reply}
            for choice in reply.get("choices", ()):
                outputs["response"] = [choice["delta" if call.streams else "message"].get("content", "")]
            yield outputs

    def cancel(self, call: RouteCall) -> bool:
        """The gateway cancels a request whose client has hung up."""
        if connected := self._sockets.get(call.id):
            with contextlib.suppress(OSError):
                connected.shutdown(socket.SHUT_RDWR)
        return connected is not None


def _chat_body(call: RouteCall, values: dict[str, Any]) -> dict[str, Any]:
    messages = [*values.pop("history", ()), {"role": "user", "content": values.pop("query")}]
    renamed = {"model": values.pop("collection", None), "stop": values.pop("stop_words", None)}
    return values | renamed | {"messages": messages, "stream": call.streams, "priority": call.priority}


def _encode(body: Any) -> bytes:
    try:
        return json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"the request cannot be written as JSON: {error}") from None


def _replies(response: http.client.HTTPResponse) -> Iterator[Any]:
    if response.status != 200:
        raise _refusal(response)
    if "event-stream" not in response.getheader("Content-Type", ""):
        yield json.load(response)
        return
    for line in response:
        if line.startswith(b"data: {"):
            if error := (event := json.loads(line.removeprefix(b"data: "))).get("error"):
                if isinstance(error, str):
                    raise streamed_error(error)
                raise error_for(503 if error["code"] == "unavailable" else 500, error["message"])
            yield event


def _refusal(response: http.client.HTTPResponse) -> RagError:
    try:
        error = json.loads(response.read().removeprefix(b"data: "))["error"]
        # Triton's errors are text, and OpenAI's are objects.
        message = error if isinstance(error, str) else error["message"]
    except (ValueError, KeyError, TypeError):
        message = f"HTTP {response.status} {response.reason}"
    if response.status == 429:
        wait = response.getheader("Retry-After", "")
        return Overloaded(message, int(wait) if wait.isdecimal() else 1)
    return error_for(response.status, message)

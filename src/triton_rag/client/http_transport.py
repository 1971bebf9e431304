"""Calls over HTTP: to Triton's own port, or to the gateway."""

import asyncio
import contextlib
import json
import uuid
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx2

from triton_rag.client.address import CONNECT_SECONDS, Address
from triton_rag.client.document_calls import DocumentCall
from triton_rag.client.relay import CANCEL_SECONDS
from triton_rag.errors import InvalidRequest, Overloaded, RagError, Unavailable
from triton_rag.protocol.call import Outputs, RouteCall, cancellation
from triton_rag.protocol.errors import error_for, triton_error, unreachable
from triton_rag.protocol.options import option_named

# When Triton stops, it waits for open connections, and after 5 seconds it exits with an error.
_IDLE_SECONDS = 2
_JSON_OUTPUTS = ("step", "sources", "details")
# An error in the gateway's stream has only its code.
_STATUSES = {kind.code: kind.status for kind in (InvalidRequest, Overloaded, Unavailable)}


class _HttpTransport:
    def __init__(self, address: Address, key: str | None = None) -> None:
        self._address = address
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._idle_timer: asyncio.TimerHandle | None = None
        # The task that reads each call in progress, by the call's id.
        self._readers: dict[str, Any] = {}

    async def close(self) -> None:
        if self._loop is asyncio.get_running_loop():
            self._loop = None
            await self._pool.aclose()

    def _restart_idle_timer(self) -> None:
        """Closes the connections once they are idle. httpx2 alone would do so only at the next call."""

        async def close_if_idle() -> None:
            if not self._readers:
                await self.close()

        if self._idle_timer:
            self._idle_timer.cancel()
        loop = asyncio.get_running_loop()
        self._idle_timer = loop.call_later(_IDLE_SECONDS, lambda: loop.create_task(close_if_idle()))

    def _connections(self) -> httpx2.AsyncClient:
        """Returns the pool of connections. A pool is tied to its event loop, so a new loop gets its own."""
        if self._loop is not (loop := asyncio.get_running_loop()):
            scheme = self._address.scheme or "http"
            self._pool = httpx2.AsyncClient(
                base_url=f"{scheme}://{self._address}{self._address.prefix}",
                headers={"Content-Type": "application/json", **self._headers},
                verify=self._address.tls,
                trust_env=False,
                # The server bounds the waiting calls, and a cancellation must not queue behind them here.
                limits=httpx2.Limits(max_connections=None),
            )
            self._loop = loop
        return self._pool

    @contextlib.contextmanager
    def _in_progress(self, call_id: str) -> Iterator[None]:
        """Keeps the connections open during a call, and reports a failure of theirs as `Unavailable`."""
        self._readers[call_id] = asyncio.current_task()
        try:
            yield
        except (OSError, httpx2.HTTPError, json.JSONDecodeError) as error:
            raise unreachable(self._address, str(error) or type(error).__name__) from None
        finally:
            self._readers.pop(call_id, None)
            self._restart_idle_timer()

    async def _post(self, call: RouteCall, path: str, body: Any, seconds: float | None) -> AsyncIterator[Any]:
        """Yields the reply, or each event of a stream."""
        options: Any = {"content": _encode(body), "timeout": httpx2.Timeout(seconds, connect=CONNECT_SECONDS)}
        with self._in_progress(call.id):
            async with self._connections().stream("POST", path, **options) as response:
                if response.status_code == 200 and "event-stream" in response.headers.get("Content-Type", ""):
                    async for event in httpx2.EventSource(response, max_event_size=None):
                        if event.data.startswith("{"):
                            yield _checked_event(json.loads(event.data))
                    return
                await response.aread()
            if response.status_code != 200:
                raise _http_error(response)
            yield response.json()


class TritonHttpTransport(_HttpTransport):
    async def receive(self, call: RouteCall, seconds: float | None = None) -> AsyncIterator[Outputs]:
        if call.streams:
            # This route ignores Triton's parameters. We send a priority anyway, so that the server says so.
            body = call.values() | {"id": call.id} | ({"priority": call.priority} if call.priority else {})
            async for event in self._post(call, f"/v2/models/{call.route}/generate_stream", body, seconds):
                yield {name: [event[name]] for name in ("response", *_JSON_OUTPUTS) if name in event}
        else:
            inputs = [{"name": name, **tensor._asdict()} for name, tensor in call.inputs.items()]
            body = {"id": call.id, "parameters": call.parameters(), "inputs": inputs}
            async for reply in self._post(call, f"/v2/models/{call.route}/infer", body, seconds):
                yield call.own_reply({output["name"]: output["data"] for output in reply["outputs"]})

    async def cancel(self, call: RouteCall) -> bool:
        return any(
            [reply["cancelled"][0] async for reply in self.receive(cancellation(call), CANCEL_SECONDS)]
        )


class GatewayTransport(_HttpTransport):
    async def receive(self, call: RouteCall) -> AsyncIterator[Outputs]:
        body = {name: json.loads(v) if option_named(name).json else v for name, v in call.values().items()}
        path = "/v1/search"
        if call.priority is not None:
            body["priority"] = call.priority
        if call.route != "rag_search":
            path, body = "/v1/chat/completions", _chat_body(call, body)
        async for reply in self._post(call, path, body, None):
            outputs = {name: [json.dumps(reply[name])] for name in _JSON_OUTPUTS if name in reply}
            for choice in reply.get("choices", ()):
                message = choice["delta" if call.streams else "message"]
                outputs["response"] = [message.get("content") or message.get("refusal") or ""]
            yield outputs

    async def request(self, call: DocumentCall) -> bytes:
        with self._in_progress(uuid.uuid4().hex):
            response = await self._connections().request(
                call.method,
                call.path,
                params=call.query,
                content=call.body,
                headers=call.headers,
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            )
        if response.status_code != 200:
            raise _http_error(response)
        return response.content

    async def cancel(self, call: RouteCall) -> bool:
        """Hangs up, which makes the gateway cancel the request."""
        return call.id in self._readers and self._readers[call.id].cancel()


def _chat_body(call: RouteCall, values: dict[str, Any]) -> dict[str, Any]:
    messages = [*values.pop("history", ()), {"role": "user", "content": values.pop("query")}]
    renamed = {"model": values.pop("collection", None), "stop": values.pop("stop_words", None)}
    return values | renamed | {"messages": messages, "stream": call.streams}


def _encode(body: Any) -> bytes:
    try:
        return json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"the request cannot be written as JSON: {error}") from None


def _checked_event(event: dict[str, Any]) -> dict[str, Any]:
    """Raises the error that an event reports. Triton's errors are text, and the gateway's are objects."""
    if isinstance(error := event.get("error"), str):
        raise triton_error(error)
    if error:
        raise error_for(_STATUSES.get(error["code"], 500), error["message"], error["code"])
    return event


def _http_error(response: httpx2.Response) -> RagError:
    status = response.status_code
    try:
        if isinstance(body := json.loads(response.content.removeprefix(b"data: "))["error"], str):
            return triton_error(body, status)
        error = error_for(status, body["message"], body.get("code"))
    except (ValueError, KeyError, TypeError):
        error = error_for(status, f"HTTP {status} {response.reason_phrase}")
    if isinstance(error, Unavailable) and (wait := response.headers.get("Retry-After", "")).isdecimal():
        error.retry_after = int(wait)
    return error

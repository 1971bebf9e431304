"""Holds the state of one HTTP request, and makes its calls to Triton."""

import contextlib
import json
import re
import uuid
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from triton_rag.client.call import Outputs, RouteCall, Tensor, text_rows
from triton_rag.client.grpc_transport import AsyncGrpcTransport
from triton_rag.client.relay import relay_async
from triton_rag.errors import InvalidRequest
from triton_rag.gateway.auth import audit
from triton_rag.gateway.auth.access import Authenticator, Caller, RateLimiter
from triton_rag.gateway.errors import HttpError
from triton_rag.gateway.tracing import Tracing
from triton_rag.settings.pipeline import Pipeline

T = TypeVar("T")

# This equals `max_batch_size` in every ensemble's config.pbtxt.
MAX_ROWS = 32
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


@dataclass(frozen=True)
class Services:
    pipeline: Pipeline
    triton: AsyncGrpcTransport
    authenticator: Authenticator
    rates: RateLimiter
    tracing: Tracing


class Exchange:
    caller: Caller

    def __init__(self, request: web.Request, services: Services) -> None:
        self.request, self.services = request, services
        # The caller cannot choose the id, because `rag_cancel` ends every request that shares it.
        self.id = uuid.uuid4().hex
        offered = request.headers.get("traceparent", "")
        self.traceparent = offered if _TRACEPARENT.fullmatch(offered) else None
        self.key_name: str | None = None
        # This is set even when a stream fails after its 200 status was sent.
        self.error: HttpError | None = None

    def authenticate(self) -> None:
        self.caller = self.services.authenticator.admit(self.request)
        self.key_name = self.caller.key.name if self.caller.key else None
        self.services.rates.admit(self.caller.key)

    async def body(self, shape: type[T]) -> T:
        return decode(await self.request.read(), shape)

    def call(self, route: str, inputs: dict[str, Tensor], **parameters: Any) -> RouteCall:
        return RouteCall(route, inputs, id=self.id, traceparent=self.traceparent, **parameters)

    async def retrieve(
        self, route: str, inputs: dict[str, Tensor], collections: list[str], **parameters: Any
    ) -> AsyncGenerator[Outputs, None]:
        """Calls a route with the caller's groups, and writes the documents that it returns to the audit log.

        Every route that shows documents must use this, with `collections` from `caller.choose`.
        """
        groups = text_rows([json.dumps(self.caller.groups, ensure_ascii=False)] * len(collections))
        scope = {"collection": text_rows(collections), "groups": groups}
        call = self.call(route, inputs | scope, **parameters)
        async with contextlib.aclosing(relay_async(self.services.triton, call)) as messages:
            async for outputs in messages:
                self._audit(outputs, collections)
                yield outputs

    def _audit(self, outputs: Outputs, collections: list[str]) -> None:
        """A stream's details come last, so the documents that they name get an entry of their own."""
        if file := self.services.pipeline.gateway.audit_log:
            for row, collection in enumerate(collections):
                sources, details = (
                    outputs[name][row] if name in outputs else None for name in ("sources", "details")
                )
                if (shown := audit.documents_shown(sources, details)) or sources:
                    audit.record(file, self.id, self.key_name, self.request.path, collection, shown)


async def only(messages: AsyncGenerator[Outputs, None]) -> Outputs:
    """Returns the single reply of a call that does not stream."""
    async with contextlib.aclosing(messages):
        return await anext(messages)


def decode(content: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(content.removeprefix(b"\xef\xbb\xbf"), type=shape)
    except msgspec.ValidationError as error:
        raise InvalidRequest(str(error)[:300]) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidRequest(f"the body must be JSON in UTF-8: {error}") from None


def json_response(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body), status=status, headers=headers, content_type="application/json"
    )

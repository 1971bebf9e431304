"""Holds the state of one HTTP request, and reads and writes its JSON."""

import re
import uuid
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from triton_rag.errors import InvalidRequest
from triton_rag.gateway.auth.caller import Caller
from triton_rag.gateway.errors import HttpError
from triton_rag.gateway.resources import RESOURCES
from triton_rag.gateway.service import Service

T = TypeVar("T")

_MAX_JSON_VALUES = 100_000
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


class Exchange:
    caller: Caller

    def __init__(self, request: web.Request) -> None:
        self.request, self.resources = request, request.app[RESOURCES]
        # The caller cannot choose the id, because `rag_cancel` ends every request that shares it.
        self.id = uuid.uuid4().hex
        offered = request.headers.get("traceparent", "")
        self.traceparent = offered if _TRACEPARENT.fullmatch(offered) else None
        # This is set even when a stream fails after its 200 status was sent.
        self.error: HttpError | None = None

    async def authenticate(self) -> None:
        self.caller = await self.resources.authenticator.authenticate(self.request)
        self.resources.rates.admit(self.caller)

    def narrow(self, groups: Sequence[str] | None, user: str | None) -> None:
        """Applies the body's `groups` and `user` to the rest of this request."""
        self.caller = self.caller.narrowed(groups, user)

    @property
    def service(self) -> Service:
        return Service(self.resources, self.caller, self.id, self.request.path, self.traceparent)

    async def body(self, shape: type[T]) -> T:
        return decode(await self.request.read(), shape)

    def query(self, shape: type[T]) -> T:
        return convert(dict(self.request.query), shape, strict=False)


def decode(content: bytes, shape: type[T]) -> T:
    if _count_values(content) > _MAX_JSON_VALUES:
        raise InvalidRequest(f"the body has more than {_MAX_JSON_VALUES:,} JSON values")
    try:
        return msgspec.json.decode(content.removeprefix(b"\xef\xbb\xbf"), type=shape)
    except msgspec.ValidationError as error:
        raise InvalidRequest(str(error)[:300]) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidRequest(f"the body must be JSON in UTF-8: {error}") from None


def _count_values(content: bytes) -> int:
    """Counts JSON's values without building them. Millions of empty lists would stall every other request."""
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    between_strings = b"".join(unescaped.split(b'"', 4 * _MAX_JSON_VALUES)[::2])
    return sum(map(between_strings.count, b",[{"))


def convert(values: dict[str, Any], shape: type[T], strict: bool = True) -> T:
    try:
        return msgspec.convert(values, shape, strict=strict)
    except msgspec.ValidationError as error:
        raise InvalidRequest(str(error)[:300]) from None


def json_response(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body), status=status, headers=headers, content_type="application/json"
    )

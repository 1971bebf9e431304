"""Finds out who is calling, and decides what they may do."""

import ipaddress
import logging
import math
import time
from dataclasses import dataclass

from aiohttp import web

from triton_rag.client.call import check_priority
from triton_rag.errors import InvalidRequest, RagError, Unavailable
from triton_rag.gateway.auth.keys import DEFAULT_PRIORITY, Key, hash_of, key_file, read_keys
from triton_rag.gateway.errors import HttpError
from triton_rag.index.storage.collection import choose_collection, collection_folders
from triton_rag.index.storage.disk import file_stamp
from triton_rag.launch.preflight import is_loopback

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Caller:
    # The key is None on a gateway that has no keys.
    key: Key | None

    @property
    def groups(self) -> tuple[str, ...]:
        return self.key.groups if self.key else ()

    def collections(self) -> list[str]:
        allowed = self.key.collections if self.key else None
        return [name for name in collection_folders() if allowed is None or name in allowed]

    def choose(self, asked: list[str | None], param: str) -> list[str]:
        """Returns each row's collection. One that the key may not use is reported as not existing."""
        if not (usable := self.collections()):
            raise HttpError(404, "model_not_found", "there is no collection that this key can use", param)
        try:
            return [choose_collection(name or None, usable) for name in asked]
        except InvalidRequest as error:
            raise HttpError(404, "model_not_found", str(error), param) from None

    def priority(self, asked: int | None) -> int:
        check_priority(asked)
        highest = self.key.priority if self.key else 1
        if asked and asked < highest:
            raise HttpError(403, "priority_denied", f"this key's highest priority is {highest}", "priority")
        return asked or max(DEFAULT_PRIORITY, highest)


class Authenticator:
    """Checks a request's key. None is needed while the gateway is on loopback and has seen no key file."""

    def __init__(self, host: str) -> None:
        self._host, self._locked = host, not is_loopback(host) or file_stamp(key_file()) is not None
        self._stamp: object = None
        self._keys: dict[str, Key] = {}

    def admit(self, request: web.Request) -> Caller:
        self._refresh()
        if not self._locked:
            self._check_not_foreign(request)
            return Caller(None)
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise HttpError(
                401, "missing_api_key", "this gateway needs a key, as `Authorization: Bearer KEY`"
            )
        if not (key := self._keys.get(hash_of(secret.strip()))):
            raise HttpError(401, "invalid_api_key", "this key is unknown or was revoked")
        return Caller(key)

    def _refresh(self) -> None:
        try:
            if (stamp := file_stamp(key_file())) != self._stamp:
                self._locked = True
                self._keys = {key.sha256: key for key in read_keys() if not key.revoked}
                self._stamp = stamp
        except (RagError, OSError) as error:
            _log.error("Refusing every request: %s", error)
            raise Unavailable("the gateway cannot read its keys; its log says why") from None

    def _check_not_foreign(self, request: web.Request) -> None:
        """Rejects other sites' pages, which can post to loopback or point their own host name at it."""
        host, origin = request.headers.get("Host", "localhost").lower(), request.headers.get("Origin")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        local = name in ("localhost", self._host.lower()) or _is_loopback_address(name)
        if not local or origin not in (None, f"{request.scheme}://{host}"):
            raise HttpError(
                403,
                "foreign_origin",
                "without keys, the gateway answers only under a loopback name, and no other site's page; "
                "run `triton-rag keys create NAME`",
            )


class RateLimiter:
    """Keeps a token bucket for each key, which holds a minute's requests and refills evenly."""

    def __init__(self) -> None:
        # For each key's hash: how many requests it had left, and when that was counted.
        self._buckets: dict[str, tuple[float, float]] = {}

    def admit(self, key: Key | None) -> None:
        if key and key.rate_limit and (left := self._left(key, key.rate_limit)) < 1:
            wait = math.ceil((1 - left) * 60 / key.rate_limit)
            message = f"this key may make {key.rate_limit} requests a minute; try again in {wait} s"
            raise HttpError(429, "rate_limit_exceeded", message, retry_after=wait)
        self.charge(key, 1)

    def charge(self, key: Key | None, requests: int) -> None:
        """Counts requests. A bucket may go below zero, so that a call with more rows than the limit runs."""
        if key and key.rate_limit:
            self._buckets[key.sha256] = self._left(key, key.rate_limit) - requests, time.monotonic()

    def _left(self, key: Key, limit: int) -> float:
        left, then = self._buckets.get(key.sha256, (limit, time.monotonic()))
        return min(limit, left + (time.monotonic() - then) * limit / 60)


def _is_loopback_address(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False

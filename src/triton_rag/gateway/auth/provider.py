"""Fetches an OIDC provider's endpoints and signing keys, and keeps them while it is down.

PyJWT's own `PyJWKClient` blocks, and asks a provider that is down again for every token.
"""

import asyncio
import logging
import math
import time
from typing import Any

import httpx2
import msgspec

from triton_rag.errors import Unavailable
from triton_rag.settings.gateway import OidcSettings, secure_url

# A public key, as the provider lists it.
Jwk = dict[str, Any]

# A key that the provider has withdrawn is trusted for this long at most.
_FRESH_SECONDS = 300
# Tokens that name unknown keys cannot make us ask more often than this.
_PAUSE_SECONDS = 1
_FETCH_SECONDS = 5
_DOWN = "the gateway cannot reach the sign-on provider; its log says why"
_log = logging.getLogger(__name__)


class Endpoints(msgspec.Struct):
    issuer: str
    jwks_uri: str
    # An issuer that only serves programs has neither of these.
    authorization_endpoint: str | None = None
    token_endpoint: str | None = None


class _KeySet(msgspec.Struct):
    keys: list[Jwk]


class Provider:
    def __init__(self, settings: OidcSettings) -> None:
        self.settings = settings
        self.tls = httpx2.create_ssl_context()
        self._endpoints: Endpoints | None = None
        self._keys: list[Jwk] = []
        self._fetching: asyncio.Task[None] | None = None
        self._asked_at, self._failed = -math.inf, False

    async def endpoints(self) -> Endpoints:
        await self._refresh(missing=not self._endpoints)
        if not self._endpoints:
            raise Unavailable(_DOWN)
        return self._endpoints

    async def signing_key(self, key_id: str | None, anew: bool = False) -> Jwk | None:
        """Returns the key that a token names, or None if the provider has no such key."""
        await self._refresh(missing=anew or not self._known_key(key_id))
        if not (key := self._known_key(key_id)) and self._failed:
            raise Unavailable(_DOWN)
        return key

    def _known_key(self, key_id: str | None) -> Jwk | None:
        # A provider with one key need not name it.
        return next((key for key in self._keys if key_id in (key.get("kid"), None)), None)

    async def _refresh(self, missing: bool) -> None:
        if not (missing or self._failed or time.monotonic() > self._asked_at + _FRESH_SECONDS):
            return
        if not self._fetching or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        # While the provider is down, nobody whose key we have waits for it.
        if missing or not self._failed:
            await asyncio.shield(self._fetching)

    async def _fetch(self) -> None:
        await asyncio.sleep(self._asked_at + _PAUSE_SECONDS - time.monotonic())
        try:
            async with asyncio.timeout(_FETCH_SECONDS), httpx2.AsyncClient(verify=self.tls) as http:
                self._endpoints, self._keys = await _download(http, self.settings.issuer)
            self._failed = False
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
            _log.error("Cannot get the keys of %s: %r", self.settings.issuer, error)
            self._failed = True
        self._asked_at = time.monotonic()


async def _download(http: httpx2.AsyncClient, issuer: str) -> tuple[Endpoints, list[Jwk]]:
    reply = await http.get(f"{issuer.removesuffix('/')}/.well-known/openid-configuration")
    endpoints = msgspec.json.decode(reply.raise_for_status().content, type=Endpoints)
    if endpoints.issuer != issuer:
        raise ValueError(f"it calls itself {endpoints.issuer}, so set gateway.oidc.issuer to exactly that")
    reply = await http.get(secure_url(endpoints.jwks_uri))
    keys = msgspec.json.decode(reply.raise_for_status().content, type=_KeySet).keys
    return endpoints, [key for key in keys if key.get("use") in ("sig", None)]

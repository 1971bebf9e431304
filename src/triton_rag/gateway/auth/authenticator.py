"""Finds out who is calling, from a request's key or sign-on token."""

import ipaddress
import logging

from aiohttp import web

from triton_rag.errors import RagError, Unavailable
from triton_rag.gateway.auth.caller import Caller
from triton_rag.gateway.auth.keys import Key, hash_of, key_file, read_keys
from triton_rag.gateway.auth.provider import Provider
from triton_rag.gateway.auth.tokens import token_holder
from triton_rag.gateway.errors import HttpError
from triton_rag.launch.preflight import is_loopback
from triton_rag.settings.gateway import GatewaySettings
from triton_rag.store.disk import file_stamp
from triton_rag.text.controls import escape_controls

_log = logging.getLogger(__name__)


class Authenticator:
    """Asks for no credential while the gateway is on loopback, has no `oidc` and has seen no key file."""

    def __init__(self, settings: GatewaySettings) -> None:
        self._settings = settings
        self.provider = Provider(settings.oidc) if settings.oidc else None
        self._locked = bool(settings.oidc or not is_loopback(settings.host) or file_stamp(key_file()))
        self._stamp: object = None
        self._key_holders: dict[str, Caller] = {}

    async def authenticate(self, request: web.Request) -> Caller:
        self._refresh_keys()
        if not self._locked:
            self._check_not_foreign(request)
            may_write = self._settings.keyless_writes
            return Caller(allowed_collections=None, may_write=may_write, highest_priority=1)
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (secret := secret.strip()):
            needed = "a key or an access token" if self.provider else "a key"
            raise HttpError(
                401, "missing_api_key", f"this gateway needs {needed}, as `Authorization: Bearer KEY`"
            )
        # A token has dots, and a key has none.
        if self.provider and "." in secret:
            return await logged_token_holder(secret, self.provider)
        if not (caller := self._key_holders.get(hash_of(secret))):
            raise HttpError(401, "invalid_api_key", "this key is unknown or was revoked")
        return caller

    def _refresh_keys(self) -> None:
        try:
            if (stamp := file_stamp(key_file())) != self._stamp:
                self._locked = True
                self._key_holders = {key.sha256: _key_holder(key) for key in read_keys() if not key.revoked}
                self._stamp = stamp
        except (RagError, OSError) as error:
            _log.error("Refusing every request: %s", error)
            raise Unavailable("the gateway cannot read its keys; its log says why") from None

    def _check_not_foreign(self, request: web.Request) -> None:
        """Rejects other sites' pages, which can post to loopback or point their own host name at it."""
        host, origin = request.headers.get("Host", "localhost").lower(), request.headers.get("Origin")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        local = name in ("localhost", self._settings.host.lower()) or _is_loopback_address(name)
        if not local or origin not in (None, f"{request.scheme}://{host}", *self._settings.cors_origins):
            raise HttpError(
                403,
                "foreign_origin",
                "without keys, the gateway answers only under a loopback name, and no other site's page; "
                "run `triton-rag keys create NAME`",
            )


async def logged_token_holder(token: str, provider: Provider) -> Caller:
    try:
        return await token_holder(token, provider)
    except HttpError as error:
        _log.warning("Refused a sign-on token: %s", escape_controls(str(error)).replace("\n", " "))
        raise


def _key_holder(key: Key) -> Caller:
    return Caller(
        key=key.name,
        account=f"key:{key.sha256}",
        groups=key.groups,
        allowed_collections=key.collections,
        may_write=key.write,
        highest_priority=key.priority,
        rate_limit=key.rate_limit,
    )


def _is_loopback_address(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False

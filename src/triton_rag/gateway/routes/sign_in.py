"""Lets the web page sign people in, by OIDC's authorization code flow with PKCE.

The page redeems its code through the gateway, so that its security policy can forbid every other address.
"""

import logging

import httpx2
import msgspec
from aiohttp import web

from triton_rag.errors import Unavailable
from triton_rag.gateway.auth.provider import Provider
from triton_rag.gateway.errors import HttpError
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.route import Route
from triton_rag.settings.gateway import secure_url

_TOKEN_SECONDS = 10
_log = logging.getLogger(__name__)


class _CodeGrant(msgspec.Struct, tag_field="grant_type", tag="authorization_code"):
    code: str
    code_verifier: str
    redirect_uri: str


class _RefreshGrant(msgspec.Struct, tag_field="grant_type", tag="refresh_token"):
    refresh_token: str


class _Tokens(msgspec.Struct):
    access_token: str
    expires_in: float | None = None
    refresh_token: str | None = None


def _provider(exchange: Exchange) -> Provider:
    if not (provider := exchange.resources.authenticator.provider) or not provider.settings.client_id:
        raise HttpError(404, "no_sign_in", "signing in needs gateway.oidc, with a client_id")
    return provider


async def _offer(exchange: Exchange) -> web.Response:
    """Says whether people can sign in here, without waiting for the provider."""
    oidc = exchange.resources.pipeline.gateway.oidc
    return json_response({"offered": bool(oidc and oidc.client_id)})


async def _authorization(exchange: Exchange) -> web.Response:
    provider = _provider(exchange)
    if not (endpoint := (await provider.endpoints()).authorization_endpoint):
        raise HttpError(404, "no_sign_in", "the sign-on provider has no page on which to sign in")
    parameters = provider.settings.model_dump(include={"client_id", "scope", "audience"})
    return json_response({"endpoint": endpoint, "parameters": parameters})


async def _token(exchange: Exchange) -> web.Response:
    provider = _provider(exchange)
    grant = await exchange.body(_CodeGrant | _RefreshGrant)  # type: ignore[arg-type]
    form = msgspec.to_builtins(grant) | {"client_id": provider.settings.client_id}
    # Some providers serve a single-page application only if the request says which page it is from.
    headers = {"Origin": origin} if (origin := exchange.request.headers.get("Origin")) else {}
    endpoint = (await provider.endpoints()).token_endpoint or ""
    try:
        async with httpx2.AsyncClient(verify=provider.tls, timeout=_TOKEN_SECONDS) as http:
            reply = await http.post(secure_url(endpoint), data=form, headers=headers)
        if reply.is_client_error:
            _log.warning("The sign-on provider refused a sign-in: %d %r", reply.status_code, reply.text[:300])
            raise HttpError(400, "sign_in_refused", "the sign-on provider refused this sign-in")
        return json_response(
            msgspec.json.decode(reply.raise_for_status().content, type=_Tokens, strict=False)
        )
    except (httpx2.HTTPError, ValueError) as error:
        _log.error("Cannot get a token from %s: %r", endpoint, error)
        raise Unavailable("the gateway cannot reach the sign-on provider; its log says why") from None


ROUTES = [
    Route("GET", "/page/sign-in", _offer, keyed=False),
    Route("GET", "/page/sign-in/authorization", _authorization, keyed=False),
    Route("POST", "/page/sign-in/token", _token, keyed=False),
]

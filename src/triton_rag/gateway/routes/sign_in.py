"""Lets the web page sign people in, by OIDC's authorization code flow with PKCE.

The page redeems its code through the gateway, so that its security policy can forbid every other address.
"""

import logging

import httpx2
import msgspec
from aiohttp import web

from triton_rag.errors import Unavailable
from triton_rag.gateway.auth.authenticator import logged_token_holder
from triton_rag.gateway.auth.provider import Provider
from triton_rag.gateway.errors import HttpError
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.route import Route
from triton_rag.settings.gateway import secure_url

_TOKEN_SECONDS = 10
# Holds the refresh token for all tabs. A provider ends the sign-in if a tab's copy is used a second time.
_COOKIE = "triton-rag-refresh"
_log = logging.getLogger(__name__)


class _CodeGrant(msgspec.Struct, tag_field="grant_type", tag="authorization_code"):
    code: str
    code_verifier: str
    redirect_uri: str


class _RefreshGrant(msgspec.Struct, tag_field="grant_type", tag="refresh_token"):
    pass


class _Refusal(msgspec.Struct):
    error: str
    error_description: str = ""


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
    provider, origin = _provider(exchange), exchange.request.headers.get("Origin")
    # SameSite does not stop another site's form from setting the cookie, to its author's account.
    if exchange.request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        raise HttpError(403, "foreign_origin", "only the gateway's own page may sign in here")
    grant = await exchange.body(_CodeGrant | _RefreshGrant)  # type: ignore[arg-type]
    form = msgspec.to_builtins(grant) | {"client_id": provider.settings.client_id}
    if isinstance(grant, _RefreshGrant):
        form["refresh_token"] = exchange.request.cookies.get(_COOKIE, "")
    tokens = await _redeem(provider, form, origin)
    if isinstance(grant, _CodeGrant):
        await logged_token_holder(tokens.access_token, provider)
    refresh_token = tokens.refresh_token or form.get("refresh_token")
    reply = {"access_token": tokens.access_token, "expires_in": tokens.expires_in}
    return _keeping(json_response(reply | {"renewable": bool(refresh_token)}), refresh_token, origin)


async def _sign_out(exchange: Exchange) -> web.Response:
    return _keeping(web.Response(status=204), None, exchange.request.headers.get("Origin"))


async def _redeem(provider: Provider, form: dict[str, str], origin: str | None) -> _Tokens:
    endpoint = (await provider.endpoints()).token_endpoint or ""
    try:
        async with httpx2.AsyncClient(verify=provider.tls, timeout=_TOKEN_SECONDS) as http:
            # Some providers serve a single-page application only if the request says which page it is from.
            reply = await http.post(
                secure_url(endpoint), data=form, headers={"Origin": origin} if origin else {}
            )
        # Any other status, such as 429, does not mean that the sign-in is over.
        if reply.status_code in (400, 401, 403):
            _log.warning("The sign-on provider refused a sign-in: %d %r", reply.status_code, reply.text[:500])
            refusal = msgspec.json.decode(reply.content, type=_Refusal)
            reason = (refusal.error_description or refusal.error)[:300].rstrip(".")
            raise HttpError(400, "sign_in_refused", f"the sign-on provider refused this sign-in: {reason}")
        return msgspec.json.decode(reply.raise_for_status().content, type=_Tokens, strict=False)
    except (httpx2.HTTPError, ValueError) as error:
        _log.error("Cannot get a token from %s: %r", endpoint, error)
        raise Unavailable("the gateway cannot reach the sign-on provider; its log says why") from None


def _keeping(response: web.Response, refresh_token: str | None, origin: str | None) -> web.Response:
    """Sets or removes the cookie. With no path, it goes only to these routes, under any proxy's prefix."""
    response.set_cookie(
        _COOKIE,
        refresh_token or "",
        max_age=None if refresh_token else 0,
        path="",
        secure=(origin or "").startswith("https:"),
        httponly=True,
        samesite="Strict",
    )
    return response


ROUTES = [
    Route("GET", "/page/sign-in", _offer, keyed=False),
    Route("GET", "/page/sign-in/authorization", _authorization, keyed=False),
    Route("POST", "/page/sign-in/token", _token, keyed=False),
    Route("DELETE", "/page/sign-in/token", _sign_out, keyed=False),
]

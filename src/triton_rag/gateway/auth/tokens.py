"""Checks an OIDC access token, and gives its holder the rights that the settings list."""

import contextlib
from typing import Any

import jwt

from triton_rag.gateway.auth.caller import Caller
from triton_rag.gateway.auth.provider import Jwk, Provider
from triton_rag.gateway.errors import HttpError
from triton_rag.settings.gateway import EVERY_COLLECTION, OidcSettings

# Only public-key algorithms: with a shared secret, whoever can read the keys could sign.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]


async def token_holder(token: str, provider: Provider) -> Caller:
    settings = provider.settings
    try:
        claims = await _verified_claims(token, provider)
    except jwt.ExpiredSignatureError:
        raise HttpError(401, "expired_token", "this token has expired; sign in again") from None
    except (jwt.PyJWTError, UnicodeError) as error:
        raise HttpError(401, "invalid_token", f"this token is not valid: {str(error)[:200]}") from None
    if not (isinstance(user := _claim(claims, settings.user_claim), str) and user):
        raise HttpError(401, "invalid_token", f"this token has no {settings.user_claim} to name its user")
    groups = _names(_claim(claims, settings.groups_claim))
    return Caller(
        user=user,
        account=f"user:{user}",
        groups=groups,
        allowed_collections=None if EVERY_COLLECTION in settings.collections else settings.collections,
        may_write=not set(groups).isdisjoint(settings.write_groups),
        highest_priority=settings.priority,
        rate_limit=settings.rate_limit,
    )


async def _verified_claims(token: str, provider: Provider) -> dict[str, Any]:
    header = jwt.get_unverified_header(token)
    if (algorithm := header.get("alg")) not in _ALGORITHMS:
        raise jwt.InvalidAlgorithmError("it is not signed with a public-key algorithm")
    if (key_id := header.get("kid")) is None:
        with contextlib.suppress(jwt.InvalidSignatureError):
            return _decode(token, algorithm, await provider.signing_key(None), provider.settings)
    # Where tokens name no key, a failed signature is the only sign that the provider has a new one.
    return _decode(
        token, algorithm, await provider.signing_key(key_id, anew=key_id is None), provider.settings
    )


def _decode(token: str, algorithm: str, key: Jwk | None, settings: OidcSettings) -> dict[str, Any]:
    if not key:
        raise jwt.InvalidKeyError("it was signed with a key that the provider does not list")
    return jwt.decode(
        token,
        # An RSA key that names no algorithm may serve several.
        jwt.PyJWK(key, key.get("alg") or algorithm),
        _ALGORITHMS,
        issuer=settings.issuer,
        audience=settings.audience,
        # With `iat` checked, a provider whose clock is a second ahead would have its newest tokens refused.
        options={"require": ["exp"], "verify_iat": False},
    )


def _claim(claims: Any, name: str) -> Any:
    """Returns a claim by its name, which may be a URL, or else by a path of names with dots between them."""
    if not isinstance(claims, dict):
        return None
    outer, _, inner = name.partition(".")
    return claims[name] if name in claims else _claim(claims.get(outer), inner)


def _names(claim: Any) -> tuple[str, ...]:
    """Some providers give a single group as a string. Whatever is not a name grants nothing."""
    values = claim if isinstance(claim, list) else [claim]
    return tuple(sorted({value for value in values if isinstance(value, str)}))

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
# The provider's clock may differ from ours by this much.
_CLOCK_SECONDS = 60
# Starts the group that holds one person alone.
_PERSON = "user:"


async def token_holder(token: str, provider: Provider) -> Caller:
    settings = provider.settings
    try:
        _check_is_ours(unverified_claims(token), settings)
        claims = await _verified_claims(token, provider)
    except jwt.ExpiredSignatureError:
        raise HttpError(401, "expired_token", "this token has expired; sign in again") from None
    except jwt.ImmatureSignatureError:
        raise _invalid("its nbf is in the future; check the clocks of this server and the provider") from None
    except jwt.PyJWTError as error:
        raise _invalid(str(error)[:200]) from None
    if not (isinstance(user := _claim(claims, settings.user_claim), str) and user):
        raise _invalid(f"it has no {settings.user_claim} to name its user (gateway.oidc.user_claim)")
    groups = tuple(sorted(_groups(claims, settings.groups_claim) | _personal_group(claims)))
    return Caller(
        user=user,
        account=f"user:{user}",
        groups=groups,
        allowed_collections=None if EVERY_COLLECTION in settings.collections else settings.collections,
        may_write=not set(groups).isdisjoint(settings.write_groups),
        highest_priority=settings.priority,
        rate_limit=settings.rate_limit,
    )


def unverified_claims(token: str) -> dict[str, Any]:
    try:
        return jwt.decode(token, options={"verify_signature": False})
    except (jwt.PyJWTError, UnicodeError):
        raise _invalid("it is not a JWT, and the gateway cannot check a provider's opaque tokens") from None


def _invalid(reason: str) -> HttpError:
    return HttpError(401, "invalid_token", f"this token is not valid: {reason}")


def _check_is_ours(claims: dict[str, Any], settings: OidcSettings) -> None:
    """Names both values, before the signature is tried: Entra ID's tokens for Graph fail that too."""
    wrong = [
        f"its {name} is {claims.get(name)!r:.200}, but gateway.oidc.{setting} is {wanted!r}"
        for name, setting in (("iss", "issuer"), ("aud", "audience"))
        if (wanted := getattr(settings, setting)) not in _names(claims.get(name))
    ]
    if wrong:
        raise _invalid("; ".join(wrong))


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
        leeway=_CLOCK_SECONDS,
        options={"require": ["exp"], "verify_iat": False},
    )


def _groups(claims: dict[str, Any], name: str) -> set[str]:
    given = _claim(claims, name)
    if given is None and (
        _claim(claims.get("_claim_names"), name) or (name == "groups" and claims.get("hasgroups"))
    ):
        raise _invalid(
            "its user has more groups than the provider puts in a token; "
            "have it send only the groups that are assigned to this application, or use roles"
        )
    # Keycloak gives paths. `/sales/leads` is also `sales/leads`, but never another group's `leads`.
    groups = {form for group in _names(given) for form in (group, group.removeprefix("/")) if form}
    # Whoever may name a group at the provider must not be able to name it after a person.
    return {group for group in groups if not group.startswith(_PERSON)}


def _personal_group(claims: dict[str, Any]) -> set[str]:
    """`email` alone is whatever someone typed. Entra ID vouches for it with `xms_edov`."""
    email = claims.get("email")
    verified = claims.get("email_verified", claims.get("xms_edov")) in (True, "true", "1")
    # Beyond ASCII, two addresses can have one lower case: that of the Kelvin sign is k.
    usable = isinstance(email, str) and "@" in email and email.isascii()
    return {f"{_PERSON}{email}".lower()} if verified and usable else set()


def _claim(claims: Any, name: str) -> Any:
    """Returns a claim by its name, which may be a URL, or else by a path of names with dots between them."""
    if not isinstance(claims, dict):
        return None
    outer, _, inner = name.partition(".")
    return claims[name] if name in claims else _claim(claims.get(outer), inner)


def _names(claim: Any) -> set[str]:
    """Some providers give a single name as a string. Whatever is not a name grants nothing."""
    values = claim if isinstance(claim, list) else [claim]
    return {value for value in values if isinstance(value, str)}

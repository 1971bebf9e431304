"""Tells MCP clients where to sign in, with OAuth's protected resource metadata (RFC 9728)."""

from typing import TypedDict
from urllib.parse import quote

from aiohttp import web

from triton_rag.settings.gateway import OidcSettings

METADATA_PATH = "/.well-known/oauth-protected-resource"


class ResourceMetadata(TypedDict):
    resource: str
    authorization_servers: list[str]
    scopes_supported: list[str]
    bearer_methods_supported: list[str]


def resource_metadata(request: web.Request, settings: OidcSettings) -> ResourceMetadata:
    return ResourceMetadata(
        resource=_public_url(request) + request.path.removeprefix(METADATA_PATH),
        authorization_servers=[settings.issuer],
        # The MCP specification leaves it to the client to ask for a refresh token.
        scopes_supported=[scope for scope in settings.scope.split() if scope != "offline_access"],
        bearer_methods_supported=["header"],
    )


def challenge(request: web.Request) -> str:
    """Returns the `WWW-Authenticate` header of a 401."""
    url = _public_url(request) + METADATA_PATH + ("/mcp" if request.path == "/mcp" else "")
    error = 'error="invalid_token", ' if "Authorization" in request.headers else ""
    return f'Bearer {error}resource_metadata="{url}"'


def _public_url(request: web.Request) -> str:
    """A caller who forges these headers misleads only itself: no reply is cached, and no right follows."""
    scheme, host, prefix = (
        request.headers.get(f"X-Forwarded-{name}", direct).partition(",")[0].strip()
        for name, direct in (("Proto", request.scheme), ("Host", request.host), ("Prefix", ""))
    )
    return quote(f"{scheme}://{host}{prefix}".rstrip("/"), safe=":/[]", errors="replace")

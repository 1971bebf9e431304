import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from triton_rag.settings.server import Port, ServerSettings
from triton_rag.settings.table import SettingsTable

EVERY_COLLECTION = "*"


def secure_url(url: str) -> str:
    """Refuses a URL over which others on the network could replace the provider's keys."""
    parts = urlsplit(url)
    local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not (local or (parts.scheme == "https" and parts.hostname)):
        raise ValueError(f"{url!r} must be an https URL, or an http one on localhost")
    return url


def _origin(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/?#*@\s]+", origin := text.lower().removesuffix("/")):
        raise ValueError(f"{text!r} is not an origin like https://wiki.example.com, with no path or *")
    return origin


class OidcSettings(SettingsTable):
    """The provider whose access tokens are accepted, and what their holders may do."""

    issuer: Annotated[str, AfterValidator(secure_url)]
    audience: str = Field(min_length=1)
    # With these, the web page signs people in.
    client_id: str | None = None
    scope: str = "openid"
    # A claim's name, or a path such as `realm_access.roles`.
    groups_claim: str = "groups"
    user_claim: str = "sub"
    collections: tuple[str, ...] = ()
    write_groups: tuple[str, ...] = ()
    # The highest priority that a token may ask for, where 1 is the highest.
    priority: int = Field(2, ge=1, le=3)
    # Requests a minute, for each user.
    rate_limit: PositiveInt | None = None


class GatewaySettings(SettingsTable):
    enabled: bool = True
    # This is separate from `server.host`, so that Triton can stay on loopback while the gateway is public.
    host: str = Field("127.0.0.1", min_length=1)
    port: Port = 8080
    # The paths of PEM files.
    tls_certificate: str | None = None
    tls_key: str | None = None
    # A file that gets a line for each set of documents shown or changed.
    audit_log: str | None = None
    # Other sites whose pages may call the gateway.
    cors_origins: tuple[Annotated[str, AfterValidator(_origin)], ...] = ()
    # Whether anyone may change documents while the gateway has neither keys nor `oidc`.
    keyless_writes: bool = False
    # Of all the files in one request.
    max_upload_mb: PositiveInt = 100
    oidc: OidcSettings | None = None

    @model_validator(mode="after")
    def _tls_is_whole(self) -> Self:
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise ValueError("set both tls_certificate and tls_key, or neither")
        return self

    @property
    def url(self) -> str:
        """The URL at which this machine reaches the gateway."""
        scheme = "https" if self.tls_certificate else "http"
        return f"{scheme}://{ServerSettings(host=self.host).address(self.port)}"

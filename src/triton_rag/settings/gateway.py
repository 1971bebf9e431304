from typing import Self

from pydantic import Field, model_validator

from triton_rag.settings.server import Port, ServerSettings
from triton_rag.settings.table import SettingsTable


class GatewaySettings(SettingsTable):
    enabled: bool = True
    # This is separate from `server.host`, so that Triton can stay on loopback while the gateway is public.
    host: str = Field("127.0.0.1", min_length=1)
    port: Port = 8080
    # The paths of PEM files.
    tls_certificate: str | None = None
    tls_key: str | None = None
    # A file that gets a line for each set of documents shown.
    audit_log: str | None = None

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

import re

from pydantic import Field, field_validator

from triton_rag.settings.table import SettingsTable

_OTLP_URL = re.compile(r"https?://[^/\s]+/\S+")


class MonitoringSettings(SettingsTable):
    # An OTLP/HTTP endpoint. Without one, nothing is traced.
    trace_url: str | None = None
    # The share of the gateway's requests to trace, among those that are not part of a trace already.
    trace_share: float = Field(1.0, ge=0, le=1)
    # Whether to log each answer. Failures are always logged.
    log_requests: bool = False

    @field_validator("trace_url")
    @classmethod
    def _is_whole_url(cls, url: str | None) -> str | None:
        if url is not None and not _OTLP_URL.fullmatch(url):
            raise ValueError(
                "give the collector's whole OTLP/HTTP address, as in http://localhost:4318/v1/traces"
            )
        return url

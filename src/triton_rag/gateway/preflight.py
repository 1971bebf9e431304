"""Checks the gateway's settings before any model loads, so that a mistake shows at once."""

import ssl

from triton_rag.errors import RagError
from triton_rag.gateway.auth.audit import open_log
from triton_rag.gateway.auth.keys import read_keys
from triton_rag.launch.preflight import check_ports, is_loopback
from triton_rag.settings.gateway import GatewaySettings
from triton_rag.settings.pipeline import Pipeline


def check_gateway(pipeline: Pipeline) -> None:
    settings, server = pipeline.gateway, pipeline.server
    if not settings.enabled:
        return
    try:
        public = not is_loopback(settings.host)
    except RagError:
        raise RagError(f"gateway.host {settings.host!r} is not an address or a known host name") from None
    if all(key.revoked for key in read_keys()) and public and not settings.oidc:
        raise RagError(
            f"refusing to open the gateway on {settings.host} without keys; "
            "run `triton-rag keys create NAME`, or set up [gateway.oidc]"
        )
    if settings.port in (server.http_port, server.grpc_port, server.metrics_port):
        raise RagError(f"port {settings.port} is one of Triton's; choose another with --gateway-port")
    check_ports(settings.host, {"--gateway-port": settings.port})
    tls_context(settings)
    if settings.audit_log:
        try:
            open_log(settings.audit_log).close()
        except OSError as error:
            raise RagError(f"cannot write gateway.audit_log {settings.audit_log}: {error.strerror}") from None


def tls_context(settings: GatewaySettings) -> ssl.SSLContext | None:
    if not settings.tls_certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no password given, OpenSSL would ask the terminal for one.
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
    except OSError as error:
        raise RagError(
            f"cannot use {settings.tls_certificate} with {settings.tls_key} ({error.strerror}); "
            "gateway.tls_certificate and tls_key must be a matching pair of PEM files, with no password"
        ) from None
    return context

"""Reads a server's address, and finds out which of its three ports it names."""

import contextlib
import functools
import http.client
import ssl
from dataclasses import dataclass, replace
from typing import Any, Literal
from urllib.parse import urlsplit

from triton_rag.errors import InvalidRequest, RagError
from triton_rag.protocol.errors import unreachable

Kind = Literal["grpc", "triton", "gateway"]

# Every response of the gateway has this header.
GATEWAY_HEADER = "Triton-Rag-Gateway"
CONNECT_SECONDS = 10
_DEFAULT_PORTS = {"http": 80, "https": 443, "grpc": 8001, "": 8001}
_HTTP2_SETTINGS = "\x04"


@dataclass(frozen=True)
class Address:
    # The scheme is empty if the address has none.
    scheme: str
    host: str
    port: int
    # The path under which a reverse proxy serves the server, if any.
    prefix: str

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @functools.cached_property
    def tls(self) -> ssl.SSLContext:
        """Trusts the system's authorities, or those in `SSL_CERT_FILE`. Plain HTTP need not wait for them."""
        is_plain = self.scheme != "https"
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else ssl.create_default_context()


def parse_address(url: str) -> Address:
    """Splits an address. An API path such as /v1 is dropped, so an OpenAI base URL works too."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url.strip() if "://" in url else f"//{url.strip()}")
        if parts.hostname and parts.scheme in _DEFAULT_PORTS and url.isascii() and " " not in url.strip():
            prefix = f"{parts.path}/".partition("/v1/")[0].partition("/v2/")[0].rstrip("/")
            return Address(parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme], prefix)
    raise InvalidRequest(f"{url!r} is not an address like localhost:8001 or https://rag.example.com")


def identify(address: Address) -> tuple[Kind, Address]:
    """Asks for Triton's metadata, which each kind of port answers in its own way. No key is sent.

    This uses `http.client`, because it shows the bytes of a reply that is not HTTP/1.
    """
    if address.scheme == "grpc":
        return "grpc", address
    connect: Any = http.client.HTTPConnection
    if address.scheme == "https":
        connect = functools.partial(http.client.HTTPSConnection, context=address.tls)
    try:
        with contextlib.closing(connect(address.host, address.port, timeout=CONNECT_SECONDS)) as connection:
            connection.request("GET", f"{address.prefix}/v2")
            response = connection.getresponse()
            if response.getheader(GATEWAY_HEADER):
                return "gateway", address
            if response.status == 200 and b'"extensions"' in response.read(4096):
                return "triton", address
    except ssl.SSLCertVerificationError as error:
        raise RagError(
            f"cannot trust {address}: {error.verify_message}; use the name on its certificate, "
            "and set SSL_CERT_FILE if a private authority signed it"
        ) from None
    except (http.client.BadStatusLine, ConnectionResetError) as error:
        # A gRPC server greets with an HTTP/2 frame, and a TLS one hangs up.
        if getattr(error, "line", "")[3:4] == _HTTP2_SETTINGS:
            return "grpc", address
        if not address.scheme:
            return identify(replace(address, scheme="https"))
        raise unreachable(address, f"it does not speak {address.scheme}") from None
    except (OSError, UnicodeError, http.client.HTTPException) as error:
        raise unreachable(address, getattr(error, "strerror", None) or error) from None
    raise RagError(f"{address} is not Triton's HTTP or gRPC port, nor the gateway; check the address")

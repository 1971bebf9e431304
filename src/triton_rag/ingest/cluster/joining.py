"""Checks `--ray ADDRESS` before Ray is imported."""

import importlib.util
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from triton_rag.errors import RagError
from triton_rag.models.encoder import Encoder
from triton_rag.settings.pipeline import Pipeline

if TYPE_CHECKING:
    from triton_rag.ingest.cluster.driver import Cluster


@contextmanager
def joined(address: str, pipeline: Pipeline, encoder: Encoder) -> "Iterator[Cluster]":
    if importlib.util.find_spec("ray") is None:
        raise RagError("--ray needs Ray; install triton-rag[ray] here and on every node")
    _require_listener(address)
    from triton_rag.ingest.cluster.driver import Cluster, connected

    with connected(address):
        yield Cluster(pipeline, encoder)


def _require_listener(address: str) -> None:
    """Fails quickly on a wrong address, which Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise RagError(f"--ray takes the head node's HOST:PORT, such as head:6379, and not {address[:80]!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise RagError(f"no Ray cluster answers at {address} ({error}); check it with `ray status`") from None

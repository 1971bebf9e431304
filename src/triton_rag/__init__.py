"""Answer questions from documents on one Triton server. Only the names in `__all__` are public."""

import importlib
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from triton_rag.client.clients import AsyncClient, Client
    from triton_rag.client.results import (
        Answer,
        Chunk,
        Citation,
        Details,
        Document,
        PutResult,
        SearchResult,
        Source,
    )
    from triton_rag.errors import AccessDenied, InvalidRequest, Overloaded, RagError, Unavailable

# These libraries report usage unless told otherwise before their import. Child processes inherit this.
os.environ.update(
    OPENVINO_TELEMETRY_OPTOUT="1",
    ORT_DISABLE_TELEMETRY="1",
    VLLM_NO_USAGE_STATS="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
    DO_NOT_TRACK="1",
)

__all__ = [
    "AccessDenied",
    "Answer",
    "AsyncClient",
    "Chunk",
    "Citation",
    "Client",
    "Details",
    "Document",
    "InvalidRequest",
    "Overloaded",
    "PutResult",
    "RagError",
    "SearchResult",
    "Source",
    "Unavailable",
]


def __getattr__(name: str) -> object:
    """Imports a public name on first use, because an engine's environment lacks the client's packages."""
    if name in __all__:
        for module in ("errors", "client.results", "client.clients"):
            if found := getattr(importlib.import_module(f"triton_rag.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

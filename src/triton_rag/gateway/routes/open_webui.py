"""Describes sources in the form that Open WebUI shows. OpenAI's own citations have no room for a passage."""

from collections.abc import Iterator, Mapping
from typing import Any

from triton_rag.client.results import Source
from triton_rag.gateway.errors import unsupported

_HEADER = "X-Source-Events"


def wants_source_events(headers: Mapping[str, str]) -> bool:
    if headers.get(_HEADER) not in (None, "open-webui"):
        raise unsupported(f"this value of {_HEADER}", "send open-webui")
    return _HEADER in headers


def source_events(sources: list[Source]) -> Iterator[dict[str, Any]]:
    for source in sources:
        # Open WebUI merges sources that share a name, after which a citation's number would be wrong.
        place = dict.fromkeys(filter(None, [source.title or source.doc_id, source.heading]))
        name = f"{' › '.join(place)} ({source.n})"
        # It counts pages from 0.
        metadata = {"source": name, "name": name} | ({"page": source.page - 1} if source.page else {})
        shown = {"name": name} | ({"url": source.url} if source.url else {})
        yield {"type": "source", "data": {"source": shown, "document": [source.text], "metadata": [metadata]}}

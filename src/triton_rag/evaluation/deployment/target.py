"""The deployment under test, as a caller and a Prometheus server see it."""

import re
import time
from dataclasses import dataclass, field
from typing import Any, Unpack

import httpx2

from triton_rag.client.clients import AsyncClient
from triton_rag.client.results import Details
from triton_rag.errors import RagError
from triton_rag.protocol.options import AskOptions

# Long enough for an engine that compiles a kernel, so that the report shows how long that took.
TIMEOUT_MS = 300_000
_QUOTED_WORDS = 25
_SAMPLE = re.compile(r"^(\w+)(\{.*\})? (\S+)$", re.MULTILINE)


class Inconclusive(Exception):
    """A check could not tell. The message goes into the report, so it holds nothing from the server."""


class Failed(Exception):
    """A check found a fault. The message goes into the report, so it holds nothing from the server."""


@dataclass
class Streamed:
    """One streamed answer. Times are on this machine's monotonic clock."""

    admitted: float | None = None
    # When each piece of its text came.
    arrivals: list[float] = field(default_factory=list)
    details: Details | None = None

    @property
    def generating_seconds(self) -> float:
        """Returns the time from the first token to the last, as the server measured it."""
        timings = self.details.timings_ms if self.details else {}
        return (timings["total"] - timings["first_token"]) / 1000 if "first_token" in timings else 0


class Metrics:
    def __init__(self, text: str) -> None:
        self._samples = _SAMPLE.findall(text)

    def values(self, name: str, label: str = "") -> list[float]:
        return [float(value) for each, labels, value in self._samples if each == name and label in labels]


@dataclass
class Target:
    client: AsyncClient
    metrics_url: str
    collection: str | None = None
    question: str | None = None

    async def options(self, **options: Unpack[AskOptions]) -> dict[str, Any]:
        """Returns a request's arguments. The default question quotes a passage, so it is not refused."""
        if self.question is None:
            found = await self.client.search("overview", collection=self.collection, timeout_ms=TIMEOUT_MS)
            if not found.sources:
                raise Inconclusive("this caller sees no document; give another --key or --collection")
            quoted = " ".join(found.sources[0].text.split()[:_QUOTED_WORDS])[:400]
            self.question = f"Explain this at length, step by step: {quoted}"
        return {"query": self.question, "collection": self.collection, "timeout_ms": TIMEOUT_MS, **options}

    async def stream(self, into: Streamed, **options: Unpack[AskOptions]) -> Streamed:
        async for chunk in self.client.stream(**await self.options(**options)):
            into.admitted = into.admitted or time.monotonic()
            into.details = chunk.details
            if chunk.response:
                into.arrivals.append(time.monotonic())
        return into

    async def metrics(self) -> Metrics:
        try:
            async with httpx2.AsyncClient(trust_env=False, timeout=30) as http:
                return Metrics((await http.get(self.metrics_url)).raise_for_status().text)
        except httpx2.InvalidURL:
            raise RagError("--metrics-url is not a URL like http://localhost:8002/metrics") from None
        except httpx2.HTTPError:
            raise Inconclusive("the metrics are out of reach; give --metrics-url") from None

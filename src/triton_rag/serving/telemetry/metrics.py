"""Declares our metric families, and publishes a step's values on Triton's metrics port."""

import logging
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

log = logging.getLogger(__name__)

_SAMPLE_SECONDS = 1
_SECONDS = (
    *(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.35, 0.5, 0.75),
    *(1, 1.5, 2.5, 3.5, 5, 7.5, 10, 15, 20, 30, 60, 120, 300),
)
_TOKEN_SECONDS = (
    *(0.001, 0.0025, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075),
    *(0.1, 0.15, 0.25, 0.5, 1, 2.5),
)
_TOKENS = (1, 8, 16, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 4096, 8192, 16384, 32768)


@dataclass(frozen=True)
class Family:
    name: str
    kind: Literal["COUNTER", "GAUGE", "HISTOGRAM"]
    help: str
    buckets: tuple[float, ...] = ()


ANSWERS = Family("rag_answers_total", "COUNTER", "Rows answered, by route and finish reason")
CONFIDENCE = Family("rag_confidence_total", "COUNTER", "Questions answered or refused, by confidence")
VERDICTS = Family("rag_verdicts_total", "COUNTER", "Questions, by what the checks made of them")
STEPS = Family("rag_steps_total", "COUNTER", "Further searches, lists and table queries, by tool")
FEEDBACK = Family("rag_feedback_total", "COUNTER", "Ratings that users gave to answers")
FAILURES = Family("rag_failures_total", "COUNTER", "Requests refused or failed, by step and cause")
LATENCY = Family("rag_request_seconds", "HISTOGRAM", "Time from arrival to the whole answer", _SECONDS)
FIRST_TOKEN = Family("rag_first_token_seconds", "HISTOGRAM", "Time from arrival to the first token", _SECONDS)
BETWEEN_TOKENS = Family(
    "rag_between_tokens_seconds", "HISTOGRAM", "An answer's mean time between tokens", _TOKEN_SECONDS
)
STAGE = Family("rag_stage_seconds", "HISTOGRAM", "Time in a stage", _SECONDS)
PROMPT_TOKENS = Family("rag_prompt_tokens", "HISTOGRAM", "Tokens in a prompt", _TOKENS)
OUTPUT_TOKENS = Family("rag_output_tokens", "HISTOGRAM", "Tokens in an answer", _TOKENS)

WAITING = Family("rag_admit_waiting", "GAUGE", "Requests that have left Triton's queue and wait for a ticket")
TICKETS = Family("rag_tickets", "GAUGE", "Rows that may be past admit at once")
TICKETS_USED = Family("rag_tickets_used", "GAUGE", "Rows that are past admit")
DEAD_STEPS = Family("rag_dead_steps", "GAUGE", "Step processes that have died")
TRITON_RESTARTS = Family("rag_triton_restarts_total", "COUNTER", "Times that serve restarted Triton")

ENGINE_UP = Family("rag_engine_up", "GAUGE", "1 while the engine can answer")
ENGINE_RESTARTS = Family("rag_engine_restarts_total", "COUNTER", "Attempts to start the engine again")
SLOTS = Family("rag_engine_slots", "GAUGE", "Answers that the engine generates at once")
SLOTS_USED = Family("rag_engine_slots_used", "GAUGE", "Answers being generated")
ENGINE_WAITING = Family("rag_engine_waiting", "GAUGE", "Jobs that wait for one of the engine's slots")
KV_CACHE = Family("rag_kv_cache_used_ratio", "GAUGE", "Share of the KV cache in use")
PREFIX_QUERIES = Family("rag_prefix_query_tokens_total", "COUNTER", "Tokens looked up in the prefix cache")
PREFIX_HITS = Family("rag_prefix_hit_tokens_total", "COUNTER", "Tokens found in the prefix cache")

RELEASE = Family("rag_index_release_info", "GAUGE", "1 for the release being served")
RELEASE_CREATED = Family("rag_index_created_timestamp_seconds", "GAUGE", "When that release was built")
RELEASE_BEHIND = Family("rag_index_behind", "GAUGE", "1 while the live release is not the one being served")
LAST_SYNC = Family("rag_index_last_sync_timestamp_seconds", "GAUGE", "When `index` last ran to its end")
SYNC_PROBLEMS = Family("rag_index_problems", "GAUGE", "Files and folders that its last run could not read")
DOCUMENTS = Family("rag_index_documents", "GAUGE", "Documents in the release being served")
PASSAGES = Family("rag_index_passages", "GAUGE", "Passages in the release being served")

# A gauge's value now, or a counter's total so far.
Reading = tuple[Family, dict[str, str], float]
_Key = tuple[str, tuple[tuple[str, str], ...]]


class Metrics:
    """Publishes one step's metrics. It is thread-safe, and each update is a round trip to Triton.

    Every series has a `worker` label, so that it belongs to one process: Triton frees a series when any
    process that made it unloads.
    """

    def __init__(self, create_family: Callable[[Family], Any], worker: str) -> None:
        self._create_family, self.worker = create_family, worker
        self._owners: dict[_Key, Any] = {}
        self._series: dict[_Key, Any] = {}
        self._sampled: dict[_Key, float] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._sampler: threading.Thread | None = None

    def declare(self, family: Family, **labels: str) -> None:
        """Starts a series at zero. Otherwise Prometheus would miss the event that creates it."""
        with self._lock:
            self._find(family, labels)

    def count(self, family: Family, **labels: str) -> None:
        with self._lock:
            self._find(family, labels).increment(1)

    def observe(self, family: Family, value: float, **labels: str) -> None:
        with self._lock:
            self._find(family, labels).observe(value)

    def sample(self, read: Callable[[], Iterable[Reading]]) -> None:
        """Publishes these readings now and every second. A series no longer among them is removed."""
        self._publish(list(read()))
        self._sampler = threading.Thread(
            target=self._keep_sampling, args=(read,), name="metrics", daemon=True
        )
        self._sampler.start()

    def stop_sampling(self) -> None:
        self._closed.set()
        if self._sampler:
            self._sampler.join()

    def close(self) -> None:
        with self._lock:
            # Triton wants the series deleted before their families.
            self._series.clear()
            self._owners.clear()

    def _keep_sampling(self, read: Callable[[], Iterable[Reading]]) -> None:
        while not self._closed.wait(_SAMPLE_SECONDS):
            try:
                self._publish(list(read()))
            except Exception:  # Otherwise the gauges would never be updated again.
                log.exception("cannot update the metrics")

    def _publish(self, readings: list[Reading]) -> None:
        with self._lock:
            for family, labels, value in readings:
                key, series = _key(family, labels), self._find(family, labels)
                last = self._sampled.get(key, 0)
                if value != last and family.kind == "GAUGE":
                    series.set(value)
                elif value != last:
                    # A total that fell belongs to a new engine process.
                    series.increment(value - last if value > last else value)
                self._sampled[key] = value
            for key in self._sampled.keys() - {_key(family, labels) for family, labels, _ in readings}:
                del self._sampled[key], self._series[key], self._owners[key]

    def _find(self, family: Family, labels: dict[str, str]) -> Any:
        if (key := _key(family, labels)) not in self._series:
            # A series lasts as long as the family object that made it, so each gets its own.
            self._owners[key] = self._create_family(family)
            buckets = {"buckets": list(family.buckets)} if family.buckets else {}
            self._series[key] = self._owners[key].Metric(labels={**labels, "worker": self.worker}, **buckets)
        return self._series[key]


def _key(family: Family, labels: dict[str, str]) -> _Key:
    return family.name, tuple(sorted(labels.items()))

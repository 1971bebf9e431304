"""Turns the state of admission, the engines and the index into metric readings."""

import contextlib
from collections.abc import Iterator, Sequence

from triton_rag.errors import Unavailable
from triton_rag.feedback.log import QuestionLog
from triton_rag.search.catalog import Catalog
from triton_rag.serving.calls import StepContext
from triton_rag.serving.engine_owner import EngineReport
from triton_rag.serving.quirks.queue_refusals import QueueRefusals
from triton_rag.serving.telemetry import metrics
from triton_rag.serving.telemetry.metrics import Reading

_ENGINE_STATS = {
    "kv_cache_used": metrics.KV_CACHE,
    "prefix_query_tokens": metrics.PREFIX_QUERIES,
    "prefix_hit_tokens": metrics.PREFIX_HITS,
}


def read_admission(context: StepContext, refusals: QueueRefusals) -> Iterator[Reading]:
    yield from refusals.read()
    yield metrics.WAITING, {}, context.ledger.waiting()
    yield metrics.TICKETS, {}, context.ledger.capacity
    yield metrics.TICKETS_USED, {}, context.ledger.tickets_out()
    yield metrics.DEAD_STEPS, {}, len(context.runtime.dead_steps())
    yield metrics.TRITON_RESTARTS, {}, context.ledger.total("triton_restarts")


def read_engines(reports: Sequence[EngineReport], slots: int) -> Iterator[Reading]:
    for replica, report in enumerate(reports):
        labels, status = {"replica": str(replica)}, report.status
        yield metrics.ENGINE_UP, labels, status is not None
        yield metrics.ENGINE_RESTARTS, labels, report.restarts
        yield metrics.SLOTS, labels, slots
        yield metrics.SLOTS_USED, labels, status.running if status else 0
        yield metrics.ENGINE_WAITING, labels, status.waiting if status else 0
        for name, family in _ENGINE_STATS.items():
            # A figure that the engine does not report is absent, not zero.
            if status and (value := status.stats.get(name)) is not None:
                yield family, labels, value


def read_feedback() -> Iterator[Reading]:
    """The gateway has no metrics port, so its ratings reach Triton's through the question log."""
    # The gateway reports a broken log. It must not keep a step from loading.
    with contextlib.suppress(Unavailable):
        for rating, count in QuestionLog().totals().items():
            yield metrics.FEEDBACK, {"rating": rating}, count


def read_index(catalog: Catalog) -> Iterator[Reading]:
    for served in catalog.collections():
        labels, sync = {"collection": served.folder.name}, served.state.sync
        yield metrics.RELEASE_BEHIND, labels, served.is_behind or catalog.behind_shared_store
        if sync.time:
            yield metrics.LAST_SYNC, labels, sync.time
            yield metrics.SYNC_PROBLEMS, labels, sync.problem_count
        if release := served.release:
            yield metrics.RELEASE, {**labels, "release": release.id}, 1
            yield metrics.RELEASE_CREATED, labels, release.manifest.created
            yield metrics.DOCUMENTS, labels, release.manifest.documents
            yield metrics.PASSAGES, labels, release.manifest.passages

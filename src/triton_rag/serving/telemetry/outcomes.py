"""Counts and logs how each request ended, from what goes into a step and what comes out.

Questions and documents never reach a label or a log line. Nor do error messages, which may quote them.
"""

import logging
import traceback
from typing import get_args

import msgspec

from triton_rag.errors import InvalidRequest, RagError, Unavailable
from triton_rag.rag.checks.model import Verdict
from triton_rag.rag.model import Step, Tool
from triton_rag.serving.admission.ledger import SearchFull
from triton_rag.serving.calls import Cancelled, Expired, StepCall, Tensors
from triton_rag.serving.request import Route
from triton_rag.serving.telemetry import metrics
from triton_rag.serving.telemetry.metrics import Metrics
from triton_rag.settings.server import BatchedStep

log = logging.getLogger(__name__)

_LOGGED_ID_CHARS = 256
_CAUSES: dict[type, str] = {
    InvalidRequest: "invalid_request",
    Cancelled: "cancelled",
    Expired: "timeout",
    SearchFull: "search_full",
    Unavailable: "unavailable",
    Exception: "internal",
}
# The cause that a plain `Unavailable` error stands for at each of these steps.
_UNAVAILABLE_AT = {"intake": "shutting_down", "llm": "engine_down", "llm_stream": "engine_down"}
_ROUTES_ENDING_AT = {
    "postprocessor": ("rag_pipeline", "llm_text"),
    "llm_stream": ("rag_stream", "llm_text_stream"),
    "reranker": ("rag_search",),
    "query_encoder": ("rag_embed",),
}
_RETRIEVAL_ROUTES = ("rag_search", "rag_embed")
_FINISH_REASONS = ("stop", "length", "timeout", "cancelled", "no_answer")
# These stages do not work in batches, so they are timed for each request.
_STAGES_TIMED_BY_REQUEST = ("admit", "coverage", "llm", "checks")


class _Envelope(msgspec.Struct):
    id: str
    route: Route


class _Checks(msgspec.Struct):
    verdict: str


class _Details(msgspec.Struct):
    finish_reason: str | None
    prompt_tokens: int
    completion_tokens: int
    timings_ms: dict[str, float]
    confidence: str | None = None
    checks: _Checks | None = None
    steps: list[Step] = []


class Outcomes:
    def __init__(self, step: str, handle: Metrics, log_answers: bool) -> None:
        self._step, self._metrics, self._log_answers = step, handle, log_answers
        self._batched = step in get_args(BatchedStep)
        self._causes = _CAUSES | {Unavailable: _UNAVAILABLE_AT.get(step, "unavailable")}
        self._declare_series()

    def record_batch(self, seconds: float) -> None:
        if self._batched:
            self._metrics.observe(metrics.STAGE, seconds, stage=self._step)

    def record(self, call: StepCall, result: Tensors | Exception) -> None:
        if isinstance(result, Exception):
            self._record_failure(call, result)
        elif "details" in result and (envelope := _envelope(call)):
            for (row,) in result["details"]:
                self._record_answer(envelope, msgspec.json.decode(row, type=_Details))

    def _record_failure(self, call: StepCall, error: Exception) -> None:
        envelope = _envelope(call)
        request_id = envelope.id if envelope else call.id[:_LOGGED_ID_CHARS]
        if not isinstance(error, RagError):
            trace = "".join(traceback.format_tb(error.__traceback__))
            log.error("request %r met %s in\n%s", request_id, type(error).__name__, trace)
        # Anything else is a probe, or a call that did not come through an ensemble.
        if envelope or self._step == "intake":
            cause = next(name for kind, name in self._causes.items() if isinstance(error, kind))
            self._metrics.count(metrics.FAILURES, step=self._step, cause=cause)
            log.warning("request %r failed: %s", request_id, cause)

    def _record_answer(self, envelope: _Envelope, details: _Details) -> None:
        route, observe = envelope.route, self._metrics.observe
        seconds = {stage: ms / 1000 for stage, ms in details.timings_ms.items()}
        reason = details.finish_reason if details.finish_reason in _FINISH_REASONS else "other"
        self._metrics.count(metrics.ANSWERS, route=route, finish_reason=str(reason))
        if details.confidence:
            self._metrics.count(metrics.CONFIDENCE, confidence=details.confidence)
        if details.checks:
            self._metrics.count(metrics.VERDICTS, verdict=details.checks.verdict)
        for step in details.steps:
            self._metrics.count(metrics.STEPS, tool=step.tool)
        if self._log_answers:
            milliseconds = details.timings_ms["total"]
            log.info("request %r on %s ended with %s in %.0f ms", envelope.id, route, reason, milliseconds)
        observe(metrics.LATENCY, seconds["total"], route=route)
        for stage in seconds.keys() & _STAGES_TIMED_BY_REQUEST:
            observe(metrics.STAGE, seconds[stage], stage=stage)
        if route in _RETRIEVAL_ROUTES or (reason == "no_answer" and not details.completion_tokens):
            return
        observe(metrics.PROMPT_TOKENS, details.prompt_tokens)
        observe(metrics.OUTPUT_TOKENS, details.completion_tokens)
        if "first_token" in seconds:
            observe(metrics.FIRST_TOKEN, seconds["first_token"], route=route)
            if (gaps := details.completion_tokens - 1) > 0:
                decoding = (
                    seconds["total"]
                    - seconds.get("postprocessor", seconds.get("checks", 0))
                    - seconds["first_token"]
                )
                observe(metrics.BETWEEN_TOKENS, max(0, decoding) / gaps)

    def _declare_series(self) -> None:
        declare = self._metrics.declare
        if self._batched:
            declare(metrics.STAGE, stage=self._step)
        if self._step not in ("health", "rag_cancel"):
            for cause in set(self._causes.values()) - {"unavailable"}:
                declare(metrics.FAILURES, step=self._step, cause=cause)
        for route in _ROUTES_ENDING_AT.get(self._step, ()):
            declare(metrics.LATENCY, route=route)
            for reason in ("stop",) if route in _RETRIEVAL_ROUTES else _FINISH_REASONS:
                declare(metrics.ANSWERS, route=route, finish_reason=reason)
            if route not in _RETRIEVAL_ROUTES:
                declare(metrics.FIRST_TOKEN, route=route)
                for confidence in ("high", "low"):
                    declare(metrics.CONFIDENCE, confidence=confidence)
                for verdict in get_args(Verdict):
                    declare(metrics.VERDICTS, verdict=verdict)
                for tool in get_args(Tool):
                    declare(metrics.STEPS, tool=tool)
                for stage in _STAGES_TIMED_BY_REQUEST:
                    declare(metrics.STAGE, stage=stage)
                for family in (metrics.PROMPT_TOKENS, metrics.OUTPUT_TOKENS, metrics.BETWEEN_TOKENS):
                    declare(family)


def _envelope(call: StepCall) -> _Envelope | None:
    try:
        return msgspec.json.decode(call.inputs["request"][0][0], type=_Envelope)
    except (LookupError, ValueError, msgspec.DecodeError):
        return None

"""Creates the top span of a request's trace. Triton adds one for the ensemble and for each step."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from triton_rag.settings.monitoring import MonitoringSettings

# The timeout of an export, and so the longest that a collector that is down can delay our exit.
_EXPORT_SECONDS = 2
_W3C = TraceContextTextMapPropagator()


@dataclass
class RequestSpan:
    # The header for Triton. It is None for an unsampled request, since Triton traces any that has one.
    traceparent: str | None
    # The caller sets this to the response's HTTP status.
    status: int = 0


class Tracing:
    def __init__(self, settings: MonitoringSettings) -> None:
        self._enabled = settings.trace_url is not None
        self._provider = TracerProvider(
            ParentBasedTraceIdRatio(settings.trace_share),
            Resource.create({"service.name": "triton-rag-gateway"}),
            shutdown_on_exit=False,
        )
        if self._enabled:
            exporter = OTLPSpanExporter(settings.trace_url, timeout=_EXPORT_SECONDS)
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("triton_rag")

    @contextlib.contextmanager
    def span(
        self, method: str, route: str, request_id: str, traceparent: str | None
    ) -> Iterator[RequestSpan]:
        """Opens a request's span. Exceptions are not recorded, because they may quote the question."""
        if not self._enabled:
            yield RequestSpan(traceparent)
            return
        parent = _W3C.extract({"traceparent": traceparent} if traceparent else {})
        # The request's id has the same attribute name as in Triton's spans.
        attributes = {"http.request.method": method, "http.route": route, "triton.request_id": request_id}
        span = self._tracer.start_span(f"{method} {route}", parent, SpanKind.SERVER, attributes)
        headers: dict[str, str] = {}
        if span.is_recording():
            _W3C.inject(headers, set_span_in_context(span))
        outcome = RequestSpan(headers.get("traceparent"))
        try:
            yield outcome
        finally:
            span.set_attribute("http.response.status_code", outcome.status)
            if outcome.status >= 500:
                span.set_status(StatusCode.ERROR)
            span.end()

    def close(self) -> None:
        self._provider.shutdown()

import json
import secrets
import urllib.error
import urllib.request

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tests.doubles.scripted_engine import script
from tests.harness import infer_body, wait_for
from tests.monitoring.watching import Collector, attributes, local_http
from triton_rag.errors import RagError
from triton_rag.gateway.tracing import Tracing
from triton_rag.settings.monitoring import MonitoringSettings
from triton_rag.settings.pipeline import load_pipeline

BEFORE_ENGINE = ["intake", "admit", "query_encoder", "retriever", "reranker", "prompt_builder"]
CHAT, INFER = "/v1/chat/completions", "/v2/models/rag_pipeline/infer"
CALLER = "00f067aa0ba902b7"


def post(port, path, body, traceparent=None):
    headers = {"Content-Type": "application/json"} | ({"traceparent": traceparent} if traceparent else {})
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", json.dumps(body).encode(), headers)
    try:
        response = urllib.request.urlopen(request)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.headers["X-Request-Id"], response.read()


def chat(server, question, traceparent=None):
    body = {"model": "default", "stream": True, "messages": [{"role": "user", "content": question}]}
    return post(server.gateway_port, CHAT, body, traceparent)[0]


def gateway_span(collector, request_id):
    def find():
        spans = [span for span in collector.spans if span.name.startswith("POST ")]
        return next((span for span in spans if attributes(span)["triton.request_id"] == request_id), None)

    return wait_for(find)


def whole_trace(collector, trace_id, steps):
    """Its spans by name, once the ensemble's and each step's have arrived."""
    wait_for(lambda: {"InferRequest", *steps} <= {span.name for span in collector.trace(trace_id)})
    return {span.name: span for span in collector.trace(trace_id)}


def ancestors(span, spans):
    by_id = {each.span_id: each for each in spans.values()}
    while span := by_id.get(span.parent_span_id):
        yield span.name


def test_one_trace_and_one_id_follow_a_request_from_the_gateway_through_each_step(server, collector):
    request_id, reply = post(
        server.gateway_port, INFER, infer_body(query="How long are nightly backups kept?")
    )
    outputs = {output["name"]: output["data"][0] for output in json.loads(reply)["outputs"]}
    assert json.loads(outputs["details"])["request_id"] == request_id

    top, steps = gateway_span(collector, request_id), [*BEFORE_ENGINE, "llm", "postprocessor"]
    spans = whole_trace(collector, top.trace_id.hex(), ["rag_pipeline", *steps])
    for step in steps:
        assert list(ancestors(spans[step], spans)) == ["rag_pipeline", "InferRequest", f"POST {INFER}"]
        assert attributes(spans[step])["triton.request_id"] == request_id
    lines = [line for line in server.log.read_text().splitlines() if request_id in line]
    assert {line.split()[3] for line in lines} == {"gateway:", "postprocessor:"}
    assert not any(
        word in server.log.read_bytes() + b"".join(collector.bodies) for word in (b"nightly", b"35 days")
    )


def test_a_stream_joins_the_callers_trace(server, collector):
    trace_id = secrets.token_hex(16)
    top = gateway_span(collector, chat(server, script(), f"00-{trace_id}-{CALLER}-01"))
    assert (top.trace_id.hex(), top.parent_span_id.hex()) == (trace_id, CALLER)
    spans = whole_trace(collector, trace_id, ["rag_stream", *BEFORE_ENGINE, "llm_stream"])
    assert top.name in ancestors(spans["llm_stream"], spans)


def test_a_failure_marks_the_span(server, collector):
    top = gateway_span(collector, chat(server, script(fault="raise")))
    assert top.status.code == Status.STATUS_CODE_ERROR and not top.status.message and not top.events


def test_triton_traces_only_the_requests_that_are_sampled(server, collector):
    unsampled, sampled = secrets.token_hex(16), secrets.token_hex(16)
    chat(server, script(), f"00-{unsampled}-{CALLER}-00")
    assert server.healthy()
    post(server.http_port, "/v2/models/rag_search/infer", infer_body(query="x"), f"00-{sampled}-{CALLER}-01")
    whole_trace(collector, sampled, ["rag_search", "reranker"])
    assert not collector.trace(unsampled) and "health" not in {span.name for span in collector.spans}


@pytest.mark.parametrize("share", [0, 1])
def test_the_share_decides_which_requests_start_a_trace(share):
    collector = Collector()
    with local_http(collector.receive) as port:
        tracing = Tracing(
            MonitoringSettings(trace_url=f"http://127.0.0.1:{port}/v1/traces", trace_share=share)
        )
        with tracing.span("POST", CHAT, "id", None) as span:
            assert bool(span.traceparent) == share
        tracing.close()
    assert len(collector.spans) == share


def test_with_no_collector_the_callers_trace_passes_through():
    for offered in (None, f"00-{'1' * 32}-{CALLER}-01"):
        with Tracing(load_pipeline("cpu").monitoring).span("POST", CHAT, "id", offered) as span:
            assert span.traceparent == offered


@pytest.mark.parametrize(
    "url", ["", "localhost:4317", "http://localhost:4318", "grpc://localhost:4317/v1/traces"]
)
def test_an_address_that_would_lose_every_trace_is_refused(url):
    with pytest.raises(RagError, match=r"monitoring\.trace_url: .*/v1/traces"):
        load_pipeline("cpu", {"monitoring": {"trace_url": url}})

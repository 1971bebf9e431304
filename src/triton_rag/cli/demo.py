"""The `demo` command, which goes from nothing to an answered question."""

import json
import shlex
import threading

from triton_rag import paths
from triton_rag.cli.foreground import serve
from triton_rag.client.clients import Client
from triton_rag.errors import RagError
from triton_rag.gateway.preflight import check_gateway
from triton_rag.ingest.build import build_index
from triton_rag.launch.restarts import say
from triton_rag.launch.server import check_machine
from triton_rag.search.catalog import live_manifests
from triton_rag.settings.pipeline import Pipeline

SAMPLE_COLLECTION = "triton-rag-sample"
_QUESTION = "How long does an on-call shift last?"
_ROUTE = "/v2/models/rag_pipeline/infer"


def run_demo(pipeline: Pipeline) -> None:
    check_machine(pipeline)
    check_gateway(pipeline)
    say(f"Indexing the sample corpus as the collection {SAMPLE_COLLECTION}")
    build_index(
        pipeline, SAMPLE_COLLECTION, [paths.bundled("index") / "sample"], force=True, show_progress=True
    )
    serve(pipeline, threading.Thread(target=_ask, args=(pipeline,), daemon=True).start)


def _ask(pipeline: Pipeline) -> None:
    server = pipeline.server
    inputs = {"query": _QUESTION} | ({"collection": SAMPLE_COLLECTION} if len(live_manifests()) > 1 else {})
    tensors = [
        {"name": name, "shape": [1, 1], "datatype": "BYTES", "data": [text]} for name, text in inputs.items()
    ]
    body = json.dumps({"inputs": tensors})
    print(f"\nQ: {_QUESTION}", flush=True)
    try:
        with Client(f"grpc://{server.address(server.grpc_port)}") as client:
            answer = client.ask(_QUESTION, collection=inputs.get("collection"))
    except RagError as error:
        say(f"The question failed: {error}")
        return
    print(f"A: {answer.response}")
    for source in answer.sources:
        print(f"   [{source.n}] {source.title} ({source.doc_id})")
    command = shlex.join(["curl", "-s", f"http://{server.address(server.http_port)}{_ROUTE}", "-d", body])
    page = f" on the web page at {pipeline.gateway.url}, or" if pipeline.gateway.enabled else ""
    print(f"\nAsk your own{page} with:\n\n{command}\n\nCtrl-C stops the server.", flush=True)

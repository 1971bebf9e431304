"""Serves Haystack's hybrid pipeline, over an OpenAI-compatible LLM server, for `haystack_peer.py`.

It runs in an environment of its own, with haystack-ai, sentence-transformers-haystack and aiohttp.
Usage: python benchmarks/haystack_server.py EXPORT_FILE LLM_URL PORT WORKERS
"""

import functools
import json
import multiprocessing
import os
import sys
import time
from pathlib import Path

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

import torch
from aiohttp import web
from haystack import Document, Pipeline
from haystack.components.builders import ChatPromptBuilder
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.components.joiners import DocumentJoiner
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever, InMemoryEmbeddingRetriever
from haystack.dataclasses import StreamingChunk
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack.utils import Secret
from haystack_integrations.components.embedders.sentence_transformers import SentenceTransformersTextEmbedder
from haystack_integrations.components.rankers.sentence_transformers import (
    SentenceTransformersSimilarityRanker,
)

# As many as our reranker reads. The ranker keeps Haystack's default of ten.
CANDIDATES = 20
# About the 768 tokens of history that our prompts have.
HISTORY_CHARS = 3000
TEMPLATE = """
{% message role="system" %}{{ system }}{% endmessage %}
{% for turn in history %}{% message role=turn.role %}{{ turn.content }}{% endmessage %}{% endfor %}
{% message role="user" %}
{% for document in documents %}[{{ loop.index }}] {{ document.content }}

{% endfor %}Question: {{ question }}
{% endmessage %}
"""


def hybrid_pipeline(export: dict, passages: list[dict], llm_url: str) -> Pipeline:
    store = InMemoryDocumentStore(return_embedding=False)
    store.write_documents(
        [
            Document(id=str(n), content=each["searchable"], embedding=each["vector"])
            for n, each in enumerate(passages)
        ]
    )
    half = {"dtype": torch.float16} if torch.cuda.is_available() else None
    components = {
        # Haystack shares one embedding model among the pipelines of a process.
        "embedder": SentenceTransformersTextEmbedder(
            model=export["encoder"], progress_bar=False, model_kwargs=half
        ),
        "vectors": InMemoryEmbeddingRetriever(store, top_k=CANDIDATES),
        "keywords": InMemoryBM25Retriever(store, top_k=CANDIDATES),
        "joiner": DocumentJoiner("reciprocal_rank_fusion", top_k=CANDIDATES),
        "ranker": SentenceTransformersSimilarityRanker(
            model=export["reranker"], batch_size=CANDIDATES, model_kwargs=half
        ),
        "prompt": ChatPromptBuilder(TEMPLATE, required_variables="*"),
        "llm": OpenAIChatGenerator(Secret.from_token("none"), "llm", api_base_url=llm_url, timeout=300),
    }
    pipeline = Pipeline()
    for name, component in components.items():
        pipeline.add_component(name, component)
    for sender, receiver in [
        ("embedder.embedding", "vectors.query_embedding"),
        ("vectors", "joiner"),
        ("keywords", "joiner"),
        ("joiner", "ranker"),
        ("ranker", "prompt.documents"),
        ("prompt", "llm.messages"),
    ]:
        pipeline.connect(sender, receiver)
    pipeline.warm_up()
    return pipeline


def serve(export_file: str, llm_url: str, port: int) -> None:
    torch.set_num_threads(1)
    # cuDNN plans anew for each input shape, which costs time and memory. Our own models avoid it too.
    torch.backends.cuda.enable_cudnn_sdp(False)
    export = json.loads(Path(export_file).read_bytes())
    pipelines = {name: hybrid_pipeline(export, each, llm_url) for name, each in export["collections"].items()}

    async def chat(request: web.Request) -> web.StreamResponse:
        body, began = await request.json(), time.monotonic()
        *history, last = body["messages"]
        # A follow-up is searched with the question before it, since random weights cannot rewrite one.
        query = " ".join(
            [*[turn["content"] for turn in history if turn["role"] == "user"][-1:], last["content"]]
        )
        while sum(len(turn["content"]) for turn in history) > HISTORY_CHARS:
            del history[:2]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)

        async def send(delta: dict, **more: object) -> None:
            await response.write(f"data: {json.dumps({'choices': [{'delta': delta}], **more})}\n\n".encode())

        async def relay(chunk: StreamingChunk) -> None:
            await send({"content": chunk.content})

        options = {"max_tokens": body["max_tokens"], "temperature": 0, "extra_body": {"ignore_eos": True}}
        inputs = {
            "embedder": {"text": query},
            "keywords": {"query": query},
            "ranker": {"query": query},
            "prompt": {"system": export["system"], "history": history, "question": last["content"]},
            "llm": {
                "streaming_callback": relay,
                "generation_kwargs": options | {"stream_options": {"include_usage": True}},
            },
        }
        outputs, retrieved = {}, began
        async for step in pipelines[body["model"]].run_async_generator(
            inputs, include_outputs_from={"ranker"}
        ):
            retrieved = retrieved if "ranker" in outputs else time.monotonic()
            outputs |= step
        passages = export["collections"][body["model"]]
        timings = {"retrieval": 1000 * (retrieved - began), "total": 1000 * (time.monotonic() - began)}
        await send(
            {},
            sources=[passages[int(document.id)]["passage"] for document in outputs["ranker"]["documents"]],
            details=outputs["llm"]["replies"][0].meta["usage"] | {"timings_ms": timings},
        )
        return response

    app = web.Application()
    app.router.add_post("/v1/chat/completions", chat)
    web.run_app(app, host="127.0.0.1", port=port, reuse_port=True, print=functools.partial(print, flush=True))


if __name__ == "__main__":
    export_file, llm_url, port, count = sys.argv[1:]
    # Its retrievers are Python code, so only more processes can use more cores.
    with multiprocessing.get_context("spawn").Pool(int(count)) as workers:
        workers.starmap(serve, [(export_file, llm_url, int(port))] * int(count), chunksize=1)

"""Estimates the memory that the encoder, FAISS, the reranker and the checker take on each of their cards."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from triton_rag.gpus import GIB, MIB
from triton_rag.launch.planning.model import Use, cuda_process
from triton_rag.models.encoder import encoder_export
from triton_rag.models.onnx_session import graph_file
from triton_rag.models.reranker import cross_encoder_export, reranker_export
from triton_rag.search.catalog import live_manifests
from triton_rag.settings.pipeline import Pipeline
from triton_rag.settings.server import BatchedStep, StepSettings
from triton_rag.store.manifest import Manifest

# The scratch memory that `index.search.gpu` lets FAISS keep for each release.
_FAISS_SCRATCH = 128 * MIB


def retrieval_uses(pipeline: Pipeline, gpu: int, home: Path | None) -> Iterator[Use]:
    def each(step: BatchedStep, use: Use) -> Use:
        count = pipeline.steps.get(step, StepSettings()).count or 1
        name = use.name if count == 1 else f"{use.name}, {count} instances"
        return replace(use, name=name, bytes=use.bytes * count, least_bytes=use.least_bytes * count)

    if gpu in pipeline.encoder.gpus:
        weights = _size(encoder_export(pipeline.encoder).folder / "model.onnx")
        yield each("query_encoder", cuda_process("encoder", weights, 128 * MIB))
        if gpu == pipeline.encoder.gpus[0]:
            # Indexing can also be done while the server is down, so a lack of this room refuses nothing.
            yield replace(cuda_process("room for indexing", weights, GIB), least_bytes=0, reserve=True)
    if pipeline.reranker.enabled and gpu in pipeline.reranker.gpus:
        graph = graph_file(reranker_export(pipeline.reranker).folder, pipeline.reranker.precision or "fp16")
        yield each("reranker", cuda_process("reranker", _size(graph), 512 * MIB))
    if gpu in pipeline.checker_gpus:
        export = cross_encoder_export(pipeline.checks.model, pipeline.checks.revision)
        weights = _size(graph_file(export.folder, "fp16"))
        yield each("postprocessor", cuda_process("checker", weights, GIB))
        if gpu == pipeline.checker_gpus[0] and not pipeline.llm.is_native:
            yield cuda_process("checker of streams", weights, GIB)
    if gpu in pipeline.index.gpus:
        releases = [_release_bytes(manifest) for manifest in live_manifests(home).values()]
        yield each("retriever", cuda_process("FAISS", sum(releases)))
        # Collections are swapped one at a time.
        largest = max(releases, default=0)
        yield each("retriever", Use("room for a second release", largest, largest, reserve=True))


def _release_bytes(manifest: Manifest) -> int:
    count, dimensions = manifest.passages, manifest.encoder.dimensions
    if manifest.index.kind == "flat":
        return _FAISS_SCRATCH + 2 * count * dimensions
    # Each passage takes one byte for each dimension, plus its id. Each list has an FP32 centroid.
    return _FAISS_SCRATCH + count * (dimensions + 8) + 4 * 2 * math.isqrt(count) * dimensions


def _size(file: Path) -> int:
    """Returns the file's size, or 0 if the model has not been exported yet."""
    return file.stat().st_size if file.is_file() else 0

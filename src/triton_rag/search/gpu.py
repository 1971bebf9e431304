"""Searches a segment on a GPU."""

import math
import threading
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from triton_rag.errors import RagError
from triton_rag.search.approximate import read_index
from triton_rag.search.gpu_memory import HalfVectorsOnGpu
from triton_rag.search.vectors import OVERSAMPLING, CpuProposer, Rows, VectorSearch
from triton_rag.store.arrays import Vectors
from triton_rag.store.manifest import Tuning

# The limit for k and nprobe. FAISS allows 2048, but above 512 its IVF kernel aborts the process on an H200.
_MAX_SELECTED = 512
# By default FAISS takes 1.5 GiB of a card that the LLM needs, and pins 256 MiB of host memory.
_SCRATCH_BYTES = 128 << 20
_PINNED_BYTES = 16 << 20
_HIDDEN_NORM = 1e30


def require_gpu(gpu: int) -> None:
    if gpu >= (count := faiss.get_num_gpus()):
        cause = f"sees {count} GPUs" if hasattr(faiss, "StandardGpuResources") else "is the CPU build"
        raise RagError(
            f"index.gpus asks for GPU {gpu}, but FAISS {cause}. Run `make install` with this PIPELINE "
            "on a machine with that GPU, or remove index.gpus."
        )


def search_on_gpu(collection: str, folder: Path, tuning: Tuning, vectors: Vectors, gpu: int) -> VectorSearch:
    if tuning.kind == "hnsw":
        raise RagError(
            f"collection {collection!r} has an HNSW index, which FAISS cannot run on a GPU; "
            f"run `triton-rag index --collection {collection}` with this pipeline"
        )
    try:
        if tuning.kind == "flat":
            return GpuScan(vectors, gpu)
        return VectorSearch(vectors, GpuProposer(folder, tuning, gpu))
    except RuntimeError as error:
        raise RagError(
            f"FAISS cannot load collection {collection!r} on GPU {gpu}: {error}. "
            "Free some of its memory, or remove index.gpus."
        ) from None


class GpuProposer:
    """Searches an IVF index. The host keeps a copy, for filters that need more rows than the card returns."""

    def __init__(self, folder: Path, tuning: Tuning, gpu: int) -> None:
        self._tuning, self._resources, self._lock = tuning, _resources(), threading.Lock()
        options = faiss.GpuClonerOptions()
        options.use_cuvs = False
        self._index = faiss.index_cpu_to_gpu(self._resources, gpu, on_host := read_index(folder), options)
        self._on_host = CpuProposer(on_host, tuning)

    def propose(self, queries: Vectors, k: int, effort_factor: float) -> Rows:
        if k > _MAX_SELECTED:
            return self._on_host.propose(queries, k, effort_factor)
        with self._lock:
            probes = math.ceil(self._tuning.effort * effort_factor)
            self._index.nprobe = min(probes, self._index.nlist, _MAX_SELECTED)
            return self._index.search(queries, k)[1]


class GpuScan(VectorSearch):
    """Scans every vector on the card, under any filter.

    FAISS's GPU indexes ignore a selector. Its L2 scan, though, ranks by a norm that the caller supplies, less
    twice the inner product. So allowed rows are given a norm of 0, and the others a huge one.
    """

    def __init__(self, vectors: Vectors, gpu: int) -> None:
        super().__init__(vectors, None)
        self._gpu, self._resources, self._lock = gpu, _resources(), threading.Lock()
        self._on_gpu = HalfVectorsOnGpu(vectors, gpu)

    def _nearest(self, queries: Vectors, k: int, allowed: NDArray[np.bool_] | None) -> Rows:
        if (width := k * OVERSAMPLING) > _MAX_SELECTED:
            return super()._nearest(queries, k, allowed)
        halves = queries.astype(np.float16)
        scores, rows = np.empty((len(queries), width), np.float32), np.empty((len(queries), width), np.int64)
        scan = faiss.GpuDistanceParams()
        scan.device, scan.use_cuvs, scan.k = self._gpu, False, width
        scan.vectorType = scan.queryType = faiss.DistanceDataType_F16
        scan.numVectors, scan.dims = self._vectors.shape
        scan.vectors = faiss.cast_integer_to_void_ptr(self._on_gpu.address)
        scan.numQueries, scan.queries = len(queries), faiss.cast_integer_to_void_ptr(halves.ctypes.data)
        scan.outDistances, scan.outIndices = faiss.swig_ptr(scores), faiss.swig_ptr(rows)
        # Finishing the distances would clip the best ones at 0.
        scan.metric, scan.ignoreOutDistances = faiss.METRIC_INNER_PRODUCT, True
        if allowed is not None:
            norms = np.multiply(~allowed, _HIDDEN_NORM, dtype=np.float32)
            scan.metric, scan.vectorNorms = faiss.METRIC_L2, faiss.swig_ptr(norms)
        with self._lock:
            faiss.bfKnn(self._resources, scan)
        return rows


def _resources() -> Any:
    """They serve one thread at a time. Each segment has its own, so loading one delays no search."""
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(_SCRATCH_BYTES)
    resources.setPinnedMemory(_PINNED_BYTES)
    return resources

"""Searches a segment on a GPU."""

import math
import threading
from pathlib import Path
from typing import Any

import faiss

from triton_rag.errors import RagError
from triton_rag.index.search.approximate import read_index
from triton_rag.index.search.vectors import Rows
from triton_rag.index.storage.arrays import Vectors
from triton_rag.index.storage.recipe import Tuning

# The limit for k and nprobe. FAISS allows 2048, but above 512 its IVF kernel aborts the process on an H200.
_MAX_SELECTED = 512
# By default FAISS takes 1.5 GiB of a card that the LLM needs, and pins 256 MiB of host memory.
_SCRATCH_BYTES = 128 << 20
_PINNED_BYTES = 16 << 20


def require_gpu(gpu: int) -> None:
    if gpu >= (count := faiss.get_num_gpus()):
        cause = f"sees {count} GPUs" if hasattr(faiss, "StandardGpuResources") else "is the CPU build"
        raise RagError(
            f"index.gpus asks for GPU {gpu}, but FAISS {cause}. Run `make install` with this PIPELINE "
            "on a machine with that GPU, or remove index.gpus."
        )


class GpuProposer:
    def __init__(self, collection: str, folder: Path, tuning: Tuning, vectors: Vectors, gpu: int) -> None:
        if tuning.kind == "hnsw":
            raise RagError(
                f"collection {collection!r} has an HNSW index, which FAISS cannot run on a GPU; "
                f"run `triton-rag index --collection {collection}` with this pipeline"
            )
        self._tuning = tuning
        # FAISS's GPU resources serve one thread at a time. Each segment has its own, so that one can load
        # while another is searched.
        self._lock = threading.Lock()
        try:
            self._resources = faiss.StandardGpuResources()
            self._resources.setTempMemory(_SCRATCH_BYTES)
            self._resources.setPinnedMemory(_PINNED_BYTES)
            self._index = self._ivf(folder, gpu) if self._tuning.kind == "ivf" else self._flat(vectors, gpu)
        except RuntimeError as error:
            raise RagError(
                f"FAISS cannot load collection {collection!r} on GPU {gpu}: {error}. "
                "Free some of its memory, or remove index.gpus."
            ) from None

    def propose(self, queries: Vectors, k: int, effort_factor: float) -> Rows:
        with self._lock:
            if self._tuning.kind == "ivf":
                probes = math.ceil(self._tuning.effort * effort_factor)
                self._index.nprobe = min(probes, self._index.nlist, _MAX_SELECTED)
            return self._index.search(queries, min(k, _MAX_SELECTED))[1]

    def _flat(self, vectors: Vectors, gpu: int) -> Any:
        config = faiss.GpuIndexFlatConfig()
        config.device, config.useFloat16, config.use_cuvs = gpu, True, False
        index = faiss.GpuIndexFlatIP(self._resources, vectors.shape[1], config)
        # Given all the vectors in one call, FAISS reserves the memory once and copies page by page.
        index.add(vectors)
        return index

    def _ivf(self, folder: Path, gpu: int) -> Any:
        options = faiss.GpuClonerOptions()
        options.use_cuvs = False
        return faiss.index_cpu_to_gpu(self._resources, gpu, read_index(folder), options)

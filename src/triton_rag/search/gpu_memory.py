"""Keeps a matrix on a GPU, through the CUDA runtime that FAISS has loaded."""

import ctypes
import weakref
from typing import Any

import numpy as np

from triton_rag.store.arrays import Vectors

_HOST_TO_DEVICE = 1
_ROWS_A_COPY = 16_384


class HalfVectorsOnGpu:
    """An fp16 copy of the vectors, which is freed with this object."""

    def __init__(self, vectors: Vectors, gpu: int) -> None:
        row_bytes, pointer = 2 * vectors.shape[1], ctypes.c_void_p()
        _call(gpu, "cudaMalloc", ctypes.byref(pointer), ctypes.c_size_t(len(vectors) * row_bytes))
        weakref.finalize(self, _call, gpu, "cudaFree", pointer).atexit = False
        self.address = pointer.value or 0
        for start in range(0, len(vectors), _ROWS_A_COPY):
            block = vectors[start : start + _ROWS_A_COPY].astype(np.float16)
            target = ctypes.c_void_p(self.address + start * row_bytes)
            _call(gpu, "cudaMemcpy", target, block.ctypes, ctypes.c_size_t(block.nbytes), _HOST_TO_DEVICE)
        # The last copy may still be on its way, and FAISS's streams would not wait for it.
        _call(gpu, "cudaDeviceSynchronize")


def _call(gpu: int, name: str, *arguments: Any) -> None:
    runtime = ctypes.CDLL("libcudart.so.12")
    runtime.cudaGetErrorString.restype = ctypes.c_char_p
    if status := runtime.cudaSetDevice(gpu) or runtime[name](*arguments):
        # FAISS would otherwise find this error later, and abort.
        runtime.cudaGetLastError()
        raise RuntimeError(runtime.cudaGetErrorString(status).decode())

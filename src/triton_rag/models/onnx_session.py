"""Opens ONNX Runtime sessions on the device that was asked for, with no silent fallback to the CPU."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from triton_rag.errors import RagError, Unavailable
from triton_rag.gpus import check_driver
from triton_rag.machine import usable_cores

_ERRORS_ONLY = 3
_CUDA = "CUDAExecutionProvider"
# Every attention kernel but cuDNN's (8), which spends up to 50 ms planning for each new input shape.
_ATTENTION_KERNELS = 1 | 2 | 4 | 16 | 32


class GpuLost(Unavailable):
    """After a fatal CUDA error every call fails, until the process is replaced."""


def graph_file(folder: Path, precision: str) -> Path:
    return folder / ("model.onnx" if precision == "fp32" else f"model.{precision}.onnx")


def open_session(graph: Path, gpu: int | None, threads: int | None = None) -> Any:
    import onnxruntime

    onnxruntime.set_default_logger_severity(_ERRORS_ONLY)
    options = onnxruntime.SessionOptions()
    # Other steps and the engine share these cores, so idle threads must sleep.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # An explicit count also stops ONNX Runtime from pinning threads to cores outside our share.
    options.intra_op_num_threads = (threads or cpu_threads()) if gpu is None else 1
    if gpu is None:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    cure = "Run `make install` with this PIPELINE on a machine with that GPU, or use the cpu pipeline."
    if _CUDA not in onnxruntime.get_available_providers():
        raise RagError(f"GPU {gpu} was asked for, but onnxruntime-gpu is not installed. {cure}")
    check_driver()
    onnxruntime.preload_dlls()
    # A plan of the memory serves one input shape, and few inputs share theirs.
    options.enable_mem_pattern = False
    cuda = (
        _CUDA,
        {"device_id": gpu, "arena_extend_strategy": "kSameAsRequested", "sdpa_kernel": _ATTENTION_KERNELS},
    )
    try:
        session = onnxruntime.InferenceSession(graph, options, providers=[cuda], enable_fallback=False)
    except Exception as error:
        raise RagError(f"ONNX Runtime cannot use GPU {gpu}: {error}. {cure}") from None
    # A CUDA library that fails to load is only a warning to ONNX Runtime.
    if _CUDA not in session.get_providers():
        raise RagError(f"ONNX Runtime cannot use GPU {gpu}: its CUDA libraries did not load. {cure}")
    return session


def open_bf16(graph: Path) -> Callable[[dict[str, Any]], Any]:
    """Loads an fp32 graph into OpenVINO, since ONNX Runtime has no bf16 for x86. Each call takes one core."""
    import openvino

    options = {"INFERENCE_NUM_THREADS": cpu_threads(), "NUM_STREAMS": str(cpu_threads())}
    model = openvino.Core().compile_model(
        graph, "CPU", options | {"INFERENCE_PRECISION_HINT": "bf16", "ENABLE_CPU_PINNING": False}
    )
    names = [tensor.any_name for tensor in model.inputs]
    return lambda inputs: model.create_infer_request().infer({name: inputs[name] for name in names})[0]


def run(session: Any, inputs: dict[str, NDArray[np.int64]]) -> Any:
    """Runs the graph, and returns its first output.

    Fusing can drop a graph's inputs or narrow them to 32 bits, so the inputs are fitted to the graph.
    """
    feed = {
        tensor.name: inputs[tensor.name].astype(np.int32 if tensor.type == "tensor(int32)" else np.int64)
        for tensor in session.get_inputs()
    }
    try:
        return session.run(None, feed)[0]
    except Exception:
        if _CUDA in session.get_providers():
            _check_gpu(session, feed)
        raise


def _check_gpu(session: Any, feed: dict[str, NDArray[Any]]) -> None:
    """Tells a broken GPU from a batch that was too large, by running two tokens."""
    try:
        session.run(None, {name: values[:1, :2].copy() for name, values in feed.items()})
    except Exception as error:
        raise GpuLost(f"the GPU fails every call: {error}") from None


def cpu_threads() -> int:
    """Returns how many cores to use. Ray states a task's share of them in OMP_NUM_THREADS."""
    stated = os.getenv("OMP_NUM_THREADS", "")
    return int(stated) if stated.isdigit() else usable_cores()

"""The NVIDIA cards that this process may use."""

import os
from dataclasses import dataclass

import pynvml

from triton_rag.errors import RagError

MIB, GIB = 1 << 20, 1 << 30
# The GPU builds that we pin, and NVIDIA's images, are made for this CUDA, which needs this driver.
_CUDA, _DRIVER = 13, 580


@dataclass(frozen=True)
class Gpu:
    name: str
    total_bytes: int
    free_bytes: int
    compute_capability: tuple[int, int]

    @property
    def capability_text(self) -> str:
        return ".".join(map(str, self.compute_capability))


def visible_gpus() -> list[Gpu]:
    """In the order of CUDA_VISIBLE_DEVICES, where that is set. Empty without a driver."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    gpus = []
    try:
        visible = os.getenv("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(pynvml.nvmlDeviceGetCount()))))
        for card in map(str.strip, visible.split(",")):
            by_number = card.isdigit()
            handle = (
                pynvml.nvmlDeviceGetHandleByIndex(int(card))
                if by_number
                else pynvml.nvmlDeviceGetHandleByUUID(card)
            )
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
            capability = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
            gpus.append(Gpu(pynvml.nvmlDeviceGetName(handle), memory.total, memory.free, capability))
    except pynvml.NVMLError:
        # CUDA, too, ignores everything from the first entry that is not a card.
        pass
    finally:
        pynvml.nvmlShutdown()
    return gpus


def check_driver() -> None:
    """Raises if there is a driver, and it is too old."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return
    try:
        version = pynvml.nvmlSystemGetDriverVersion()
        # NVIDIA's forward compatibility package lets an older driver run a newer CUDA.
        if (
            int(version.partition(".")[0]) < _DRIVER
            and pynvml.nvmlSystemGetCudaDriverVersion() < _CUDA * 1000
        ):
            raise RagError(
                f"CUDA {_CUDA} needs NVIDIA driver {_DRIVER} or newer, and this machine has {version}; "
                "upgrade the driver, or use the cpu pipeline"
            )
    finally:
        pynvml.nvmlShutdown()

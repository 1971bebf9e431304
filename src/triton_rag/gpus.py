"""The NVIDIA cards that this process may use."""

import os
from dataclasses import dataclass

import pynvml

MIB, GIB = 1 << 20, 1 << 30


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

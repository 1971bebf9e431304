"""Embeds many passages, on all the cores or on a card that it keeps busy, in a lower precision if safe."""

import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from triton_rag.gpus import visible_gpus
from triton_rag.models.encoder import LEAST_COSINE, Batch, Encoder
from triton_rag.models.onnx_session import cpu_threads

# Searches get the processor first. Linux keeps this value for each thread.
NICENESS = 5
# While one call's batch is on the card, the next is being prepared.
_CALLS_ON_A_CARD = 2
# Our share of the time of a card that has a quarter of its memory in use, as one with an LLM has.
_SHARE_OF_A_BUSY_CARD = 0.1
# In seconds. A longer one was loading the graph or its kernels.
_LONGEST_CALL = 0.05
# On a CPU, fewer batches do not pay for loading and checking a second graph.
_MANY_BATCHES = 8
_log = logging.getLogger(__name__)


class BulkEncoder:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = Encoder(encoder.folder, encoder.spec, "", encoder.gpu, encoder.query_precision)
        self._encoder.threads = 1
        self._cpu_precision: str | None = None

    def warm_up(self) -> None:
        """Starts CUDA in the background. If that fails, it fails again for the first passages."""
        if self._encoder.gpu is not None:
            self._threads.submit(self._encoder.encode_queries, ["word"])

    def start(self, batches: list[Batch]) -> Callable[[], NDArray[np.float32]]:
        """Returns the function that waits for the vectors."""
        precision = self._precision(batches)
        started = [self._threads.submit(self._embed, batch, precision) for batch in batches]
        return lambda: self._encoder.in_order(batches, (each.result() for each in started))

    def close(self) -> None:
        if "_threads" in vars(self):
            self._threads.shutdown(cancel_futures=True)

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        if self._encoder.gpu is None:
            return ThreadPoolExecutor(cpu_threads(), "embedding", os.nice, (NICENESS,))
        return ThreadPoolExecutor(1 if self._is_card_busy else _CALLS_ON_A_CARD, "embedding")

    @cached_property
    def _is_card_busy(self) -> bool:
        cards = [] if (gpu := self._encoder.gpu) is None else visible_gpus()[gpu : gpu + 1]
        return any(card.free_bytes < 0.75 * card.total_bytes for card in cards)

    def _precision(self, batches: list[Batch]) -> str:
        if self._encoder.gpu is not None or len(batches) < _MANY_BATCHES:
            return self._encoder.query_precision
        if self._cpu_precision is None:
            self._cpu_precision = self._threads.submit(self._checked_precision, batches[-1]).result()
        return self._cpu_precision

    def _checked_precision(self, sample: Batch) -> str:
        """No export can vouch for this machine's kernels, so they are tried on the longest passages."""
        if "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
            return "fp32"
        exact = self._encoder.embed(sample, "fp32")
        try:
            quick = self._encoder.embed(sample, "bf16")
        except (ImportError, RuntimeError) as error:
            _log.info("Passages are embedded in fp32, as OpenVINO cannot run the encoder: %s", error)
            return "fp32"
        # For vectors of equal length, this is one minus the cosine.
        errors = np.square(quick - exact).sum(axis=1) / np.square(exact).sum(axis=1) / 2
        return "bf16" if errors.max() <= 1 - LEAST_COSINE else "fp32"

    def _embed(self, batch: Batch, precision: str) -> NDArray[np.float32]:
        started = time.monotonic()
        vectors = self._encoder.embed(batch, precision)
        if self._is_card_busy:
            time.sleep(min(time.monotonic() - started, _LONGEST_CALL) * (1 / _SHARE_OF_A_BUSY_CARD - 1))
        return vectors

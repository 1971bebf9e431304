"""Embeds many passages, on all the cores or on a card that it keeps busy, in a lower precision if safe."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from triton_rag.gpus import visible_gpus
from triton_rag.models.calibration import passages_and_questions
from triton_rag.models.encoder import Batch, Encoder
from triton_rag.models.onnx_session import cpu_threads
from triton_rag.processes import NICENESS

# While one call's batch is on the card, the next is being prepared.
_CALLS_ON_A_CARD = 2
# Our share of the time of a card that has a quarter of its memory in use, as one with an LLM has.
_SHARE_OF_A_BUSY_CARD = 0.1
# In seconds. A longer one was loading the graph or its kernels.
_LONGEST_CALL = 0.05
# On a CPU, fewer passages do not pay for loading and checking a second graph.
_MANY_PASSAGES = 128
# The mean squared error, over the vectors' variance. A cosine would flatter models whose vectors lie close.
# The default model has 0.02 in int8, at which its answers were measured.
_MOST_ERROR = 0.025


class BulkEncoder:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = Encoder(encoder.folder, encoder.spec, "", encoder.gpu, encoder.query_precision)
        self._encoder.threads, self._exact = 1, encoder

    def warm_up(self) -> None:
        """Loads CUDA and its kernels in the background. If that fails, it does again for the passages."""
        self.start([bytes(4 * min(128, self._encoder.spec.max_tokens))] * 256)

    def start(self, tokens: Sequence[bytes]) -> Callable[[], NDArray[np.float32]]:
        """Takes each passage's token ids, and returns the function that waits for the vectors."""
        exact, is_on_cpu = self._exact, self._encoder.gpu is None
        batches = exact.batches(tokens, exact.spec.passage_prefix)
        if is_on_cpu and len(tokens) < _MANY_PASSAGES:
            return lambda: exact.in_order(batches, (exact.embed(batch, "fp32") for batch in batches))
        precision = self._cpu_precision if is_on_cpu else self._encoder.query_precision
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

    @cached_property
    def _cpu_precision(self) -> str:
        """No export can vouch for this machine's kernels, so they are tried here."""
        encoder, precision = self._encoder, "bf16" if _has_bf16() else "int8"
        passages, _ = passages_and_questions()
        texts = [*passages, " ".join(passages[:6])]
        exact = self._exact.encode(texts, "", "fp32")
        # A runtime may refuse the model in any way, and an export may have no int8 graph.
        with suppress(Exception):
            errors = np.square(encoder.encode(texts, "", precision) - exact)
            if errors.mean() <= _MOST_ERROR * exact.var(axis=0).mean():
                return precision
        return "fp32"

    def _embed(self, batch: Batch, precision: str) -> NDArray[np.float32]:
        started = time.monotonic()
        vectors = self._encoder.embed(batch, precision)
        if self._is_card_busy:
            time.sleep(min(time.monotonic() - started, _LONGEST_CALL) * (1 / _SHARE_OF_A_BUSY_CARD - 1))
        return vectors


def _has_bf16() -> bool:
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text()

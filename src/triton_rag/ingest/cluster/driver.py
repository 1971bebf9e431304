"""Sends Ray the same files and blocks that a local build would process, and collects the results in order.

Files travel with their tasks, so only this machine has to see the documents. Ray repeats a task whose worker
dies.
"""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from typing import Any

import ray

from triton_rag.documents.model import SourceFile
from triton_rag.errors import RagError
from triton_rag.ingest.cluster import tasks
from triton_rag.ingest.reading import Job, Reader
from triton_rag.models.encoder import Encoder
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.arrays import Vectors

_BLOCKS_AHEAD_FOR_A_CORE = 8


class Cluster(Reader):
    """Reads and embeds documents on a Ray cluster, which must already be connected."""

    def __init__(self, pipeline: Pipeline, encoder: Encoder) -> None:
        super().__init__(pipeline.documents, encoder)
        resources, on_gpus = ray.cluster_resources(), bool(pipeline.encoder.gpus)
        for needed in ("CPU", "GPU") if on_gpus else ("CPU",):
            if not resources.get(needed):
                raise RagError(f"the Ray cluster has no {needed}, and this pipeline needs one; add a node")
        self._workers = max(1, int(resources["CPU"]))
        self._task_setup = tasks.Setup(pipeline.documents, pipeline.encoder, self.fingerprint)
        self._call: Any = ray.remote(tasks.call)
        # By default Ray ends a GPU worker after each task, and the encoder would load every time.
        # It also queues tasks on one node for seconds before it tries another.
        self._embed: Any = ray.remote(num_gpus=int(on_gpus), max_calls=0, scheduling_strategy="SPREAD")(
            tasks.call
        )

    def encode_blocks(self, blocks: Iterable[list[str]]) -> Iterator[Vectors]:
        jobs = (
            _job(self._embed.options(name="embed").remote(self._task_setup, Reader.encode, texts))
            if texts
            else Job(self.bulk.start([]))
            for texts in blocks
        )
        return (job.result() for job in self._ahead(jobs, _BLOCKS_AHEAD_FOR_A_CORE * self._workers))

    def _start_file(self, file: SourceFile) -> Job:
        if file.size <= self.settings.max_file_mb << 20:
            with suppress(OSError):
                return self._start_text(file.size, tasks.parse, file, file.path.read_bytes())
        # It is too large or cannot be opened, and the local reader says so.
        return super()._start_file(file)

    def _start_text(self, size: int, method: Callable[..., object], *arguments: object) -> Job:
        return _job(
            self._call.options(name=method.__name__).remote(self._task_setup, method, *arguments), size
        )


@contextmanager
def connected(address: str) -> Iterator[None]:
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # Ray has no one type for these.
        raise RagError(f"cannot join Ray at {address}: {error} Run this on one of its nodes") from None
    # Ray prints messages about dead workers, as late as its shutdown. Stdout is kept for the summary.
    with redirect_stdout(sys.stderr):
        try:
            yield
        finally:
            ray.shutdown()


def _job(reference: Any, size: int = 0) -> Job:
    return Job(partial(_result, reference), size)


def _result(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", None), RagError):
            raise cause from None
        raise RagError(
            f"Ray could not finish a task: {error}\nCheck that every node has triton-rag and enough memory, "
            "and run the command again; finished embeddings are kept"
        ) from None

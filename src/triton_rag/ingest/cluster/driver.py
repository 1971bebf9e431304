"""Sends Ray the same files and blocks that a local build would process, and collects the results in order.

Files travel with their tasks, so only this machine has to see the documents. Ray repeats a task whose worker
dies.
"""

import logging
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from itertools import groupby
from typing import Any, NamedTuple

import ray

from triton_rag.documents.model import Document, Problem, SourceFile, UnreadableFile
from triton_rag.documents.reading import is_streamed, read_file
from triton_rag.errors import RagError
from triton_rag.ingest.cluster import tasks
from triton_rag.ingest.reading import Reader, SplitDocument
from triton_rag.models.encoder import Encoder
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.arrays import Vectors

_TASKS_AHEAD_FOR_A_CORE = 8
_BYTES_AHEAD = 1 << 30
_RECORDS_IN_A_TASK = 256
_CHARACTERS_IN_A_TASK = 1 << 20


class _Job(NamedTuple):
    # A reference from Ray, or the result itself.
    result: Any
    size: int = 0
    file_number: int = 0


class Cluster(Reader):
    """Reads and embeds documents on a Ray cluster, which must already be connected."""

    def __init__(self, pipeline: Pipeline, encoder: Encoder) -> None:
        super().__init__(pipeline.documents, encoder)
        resources, on_gpus = ray.cluster_resources(), bool(pipeline.encoder.gpus)
        for needed in ("CPU", "GPU") if on_gpus else ("CPU",):
            if not resources.get(needed):
                raise RagError(f"the Ray cluster has no {needed}, and this pipeline needs one; add a node")
        self._ahead = _TASKS_AHEAD_FOR_A_CORE * max(1, int(resources["CPU"]))
        self._setup = tasks.Setup(pipeline.documents, pipeline.encoder, self.fingerprint)
        self._parse, self._split = ray.remote(tasks.parse), ray.remote(tasks.split)
        # By default Ray ends a GPU worker after each task, and the encoder would load every time.
        # It also queues tasks on one node for seconds before it tries another.
        self._embed = ray.remote(num_gpus=int(on_gpus), max_calls=0, scheduling_strategy="SPREAD")(
            tasks.embed
        )

    def read(self, files: Iterable[SourceFile]) -> Iterator[Iterator[SplitDocument | Problem]]:
        jobs = (
            job._replace(file_number=number) for number, file in enumerate(files) for job in self._jobs(file)
        )
        for _, parts in groupby(self._run_ahead(jobs), key=lambda job: job.file_number):
            yield _items(parts)

    def encode_blocks(self, blocks: Iterable[list[str]]) -> Iterator[Vectors]:
        jobs = (
            _Job(self._embed.remote(self._setup, texts), sum(map(len, texts)))
            if texts
            else _Job(self.encoder.encode_passages([]))
            for texts in blocks
        )
        return map(_result, self._run_ahead(jobs))

    def _jobs(self, file: SourceFile) -> Iterator[_Job]:
        """Starts the tasks that read one file. It yields at least one job, even for an unreadable file."""
        if not is_streamed(file) and file.size <= self.settings.max_file_mb << 20:
            with suppress(OSError):
                yield _Job(self._parse.remote(self._setup, file, file.path.read_bytes()), file.size)
                return
        # A file of records is cut into batches here. A file that is too large or cannot be opened also comes
        # this way, and `read_file` refuses it.
        try:
            for items, size in _batches(read_file(file, self.settings)):
                yield _Job(self._split.remote(self._setup, items), size)
        except UnreadableFile as refusal:
            yield _Job(refusal)

    def _run_ahead(self, jobs: Iterable[_Job]) -> Iterator[_Job]:
        started: deque[_Job] = deque()
        size = 0
        for job in jobs:
            started.append(job)
            size += job.size
            while len(started) > self._ahead or size > _BYTES_AHEAD:
                size -= started[0].size
                yield started.popleft()
        while started:
            yield started.popleft()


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


def _batches(items: Iterable[Document | Problem]) -> Iterator[tuple[list[Document | Problem], int]]:
    batch: list[Document | Problem] = []
    size = 0
    for item in items:
        if len(batch) == _RECORDS_IN_A_TASK or size > _CHARACTERS_IN_A_TASK:
            yield batch, size
            batch, size = [], 0
        batch.append(item)
        size += len(item.text) if isinstance(item, Document) else 0
    yield batch, size


def _items(parts: Iterable[_Job]) -> Iterator[SplitDocument | Problem]:
    for part in map(_result, parts):
        if isinstance(part, UnreadableFile):
            raise part
        yield from part


def _result(job: _Job) -> Any:
    try:
        return ray.get(job.result) if isinstance(job.result, ray.ObjectRef) else job.result
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", None), RagError):
            raise cause from None
        raise RagError(
            f"Ray could not finish a task: {error}\nCheck that every node has triton-rag and enough memory, "
            "and run the command again; finished embeddings are kept"
        ) from None

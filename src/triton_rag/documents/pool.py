"""Keeps a few worker processes busy, and replaces those that die."""

import atexit
import pickle
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from triton_rag.documents.memory import shared_budget
from triton_rag.documents.model import Document, Problem, SourceFile
from triton_rag.documents.reading import is_streamed, read_file, read_whole
from triton_rag.documents.worker import CrowdedOut, Worker
from triton_rag.machine import usable_cores
from triton_rag.settings.documents import DocumentSettings

# The parent cannot keep up with more.
_MAX_WORKERS = 32
_BYTES_A_WORKER = 512 << 20
_LOOK_SECONDS = 0.1

_T = TypeVar("_T")


class Pool:
    """Each thread waits on a worker of its own.

    They are daemons, unlike an executor's, so that Ctrl-C does not wait for a slow file.
    """

    def __init__(self, settings: DocumentSettings) -> None:
        self._settings, self._budget = settings, shared_budget()
        self.size = min(usable_cores(), _MAX_WORKERS, self._budget.size // _BYTES_A_WORKER or 1)
        self._jobs: SimpleQueue[tuple[Callable[[], object], float, Future[bytes]] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished: list[Future[bytes]] = []
        self._workers: dict[int, Worker] = {}
        self._lock = threading.Lock()
        self._closed = False
        atexit.register(self.close)

    def read(self, file: SourceFile) -> Iterator[Document | Problem]:
        """Starts the work now, but for a file of records, which the iterator reads in this process."""
        if is_streamed(file):
            return read_file(file, self._settings)
        return _when_done(self.start(partial(read_whole, file, self._settings), self._settings.parse_seconds))

    def start(self, job: Callable[[], _T], seconds: float = 0) -> Callable[[], _T]:
        """Sends a worker a job that can be pickled. Returns the function that waits for its result."""
        result = Future[bytes]()
        self._jobs.put((job, seconds, result))
        if len(self._threads) < self.size:
            self._unfinished = [each for each in self._unfinished if not each.done()] + [result]
            # A caller that reads one file at a time needs only one worker.
            if len(self._threads) < len(self._unfinished):
                self._threads.append(threading.Thread(target=self._work, daemon=True))
                self._threads[-1].start()
        return partial(_unpickled, result)

    def release_memory(self) -> None:
        """Ends the workers that have grown, as after a huge file or OCR, which also holds part of a card."""
        with self._lock:
            for worker in self._workers.values():
                if worker.usage.size > _BYTES_A_WORKER:
                    worker.close()

    def close(self) -> None:
        atexit.unregister(self.close)
        with self._lock:
            self._closed = True
        for worker in self._workers.values():
            worker.kill()
        for _ in self._threads:
            self._jobs.put(None)
        while self._threads:
            self._threads.pop().join()
        while self._workers:
            self._workers.popitem()[1].close()

    def _work(self) -> None:
        while queued := self._jobs.get():
            job, seconds, result = queued
            try:
                result.set_result(self._run(job, seconds))
            except Exception as error:
                result.set_exception(error)

    def _run(self, job: Callable[[], object], seconds: float) -> bytes:
        """A file that did not fit beside the others is parsed again, one such file at a time."""
        with suppress(CrowdedOut):
            return self._own_worker().run(job, seconds)
        while not self._budget.turn.acquire(timeout=_LOOK_SECONDS):
            if self._closed:
                raise RuntimeError("parsing has ended")
        try:
            return self._own_worker().run(job, seconds, with_priority=True)
        finally:
            self._budget.turn.release()

    def _own_worker(self) -> Worker:
        with self._lock:
            if self._closed:
                raise RuntimeError("parsing has ended")
            worker = self._workers.get(threading.get_ident())
            if worker is None or not worker.alive:
                if worker:
                    worker.close()
                worker = self._workers[threading.get_ident()] = Worker(self._budget)
            return worker


def _unpickled(result: Future[bytes]) -> Any:
    if isinstance(outcome := pickle.loads(result.result()), Exception):
        raise outcome
    return outcome


def _when_done(wait: Callable[[], list[_T]]) -> Iterator[_T]:
    yield from wait()

"""Keeps a few worker processes busy, and replaces those that die."""

import atexit
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue

from triton_rag.documents.memory import shared_budget
from triton_rag.documents.model import Document, Problem, SourceFile
from triton_rag.documents.worker import CrowdedOut, Worker
from triton_rag.settings.documents import DocumentSettings

_MAX_WORKERS = 8
_BYTES_A_WORKER = 256 << 20
_LOOK_SECONDS = 0.1

_Result = Future[list[Document | Problem]]


class Pool:
    """Each thread waits on a worker of its own.

    They are daemons, unlike an executor's, so that Ctrl-C does not wait for a slow file.
    """

    def __init__(self, settings: DocumentSettings) -> None:
        self._settings, self._budget = settings, shared_budget()
        self._size = min(
            len(os.sched_getaffinity(0)), _MAX_WORKERS, self._budget.size // _BYTES_A_WORKER or 1
        )
        self._jobs: SimpleQueue[tuple[SourceFile, _Result] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished: list[_Result] = []
        self._workers: dict[int, Worker] = {}
        self._lock = threading.Lock()
        self._closed = False
        atexit.register(self.close)

    def read(self, file: SourceFile) -> Iterator[Document | Problem]:
        """Starts the work now. The iterator waits for it."""
        result = _Result()
        self._jobs.put((file, result))
        self._unfinished = [each for each in self._unfinished if not each.done()] + [result]
        # A caller that reads one file at a time needs only one worker.
        if len(self._threads) < min(self._size, len(self._unfinished)):
            self._threads.append(threading.Thread(target=self._work, daemon=True))
            self._threads[-1].start()
        return _when_done(result)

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
        while job := self._jobs.get():
            file, result = job
            try:
                result.set_result(self._parse(file))
            except Exception as error:
                result.set_exception(error)

    def _parse(self, file: SourceFile) -> list[Document | Problem]:
        """A file that did not fit beside the others is parsed again, one such file at a time."""
        with suppress(CrowdedOut):
            return self._own_worker().read(file)
        while not self._budget.turn.acquire(timeout=_LOOK_SECONDS):
            if self._closed:
                raise RuntimeError("parsing has ended")
        try:
            return self._own_worker().read(file, with_priority=True)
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
                worker = self._workers[threading.get_ident()] = Worker(self._settings, self._budget)
            return worker


def _when_done(result: _Result) -> Iterator[Document | Problem]:
    yield from result.result()

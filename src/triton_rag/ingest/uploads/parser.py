"""Reads and embeds uploads. Its child processes and its encoder stay loaded, so that a small put is quick."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from typing import Any, cast

from triton_rag.documents.model import Problem, SourceFile
from triton_rag.documents.pool import Pool
from triton_rag.ingest.reading import Reader, SplitDocument
from triton_rag.machine import usable_cores
from triton_rag.models.encoder import batches_by_length, load_encoder
from triton_rag.models.word_cache import WordCache
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.arrays import Vectors

# Searches get the processor first. Linux keeps this value for each thread.
_NICENESS = 10
_IDLE_POOLS = 2


class UploadParser:
    """Safe to use from several threads. Each put has its own child processes, so it waits for no other."""

    def __init__(self, pipeline: Pipeline) -> None:
        # The cards' memory is planned without this process.
        encoder = load_encoder(pipeline.encoder.model_copy(update={"gpus": ()}))
        # Each passage takes one core, since a call on several stalls whenever a search takes one of them.
        encoder.threads = 1
        encoder.encode_passages(["word"])
        self._embedding = ThreadPoolExecutor(usable_cores(), "embedding", os.nice, (_NICENESS,))
        self._reader, self._lock = Reader(pipeline.documents, encoder), threading.Lock()
        self._idle: list[Pool] = []

    @contextmanager
    def for_put(self, abandoned: Future[None]) -> Iterator["PutParser"]:
        with self._lock:
            pool = self._idle.pop() if self._idle else Pool(self._reader.settings)
        parser = PutParser(self._reader, pool, self._embedding, abandoned)
        try:
            yield parser
        finally:
            with self._lock:
                is_kept = parser.release() and len(self._idle) < _IDLE_POOLS
                self._idle += [pool] * is_kept
            if not is_kept:
                pool.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
        self._embedding.shutdown(cancel_futures=True)


class PutParser:
    """Raises CancelledError soon after `abandoned` is done."""

    def __init__(
        self, reader: Reader, pool: Pool, embedding: ThreadPoolExecutor, abandoned: Future[None]
    ) -> None:
        self.reader, self._pool, self._embedding, self._abandoned = reader, pool, embedding, abandoned
        self._lock, self._has_pool, self._unread = threading.Lock(), True, 0
        abandoned.add_done_callback(self._stop)

    def read(self, file: SourceFile) -> Iterator[SplitDocument | Problem]:
        """Starts the work now. The iterator may raise UnreadableFile at any point."""
        with self._lock:
            self.check()
            items = self._pool.read(file)
        self._unread += 1
        return self._checked(self.reader.split(items, cast(WordCache, _Stoppable(self))))

    def embed(self, texts: list[str]) -> Iterator[Vectors]:
        self.check()
        # Tiny texts take half as long together. Counting characters keeps a batch to one passage's size.
        batches = list(batches_by_length(list(map(len, texts)), None))
        grouped = ([texts[place] for place in batch] for batch in batches)
        embedded = self._embedding.map(self.reader.encoder.encode_passages, grouped)
        vectors = dict(zip(chain(*batches), chain(*embedded), strict=True))
        return (vectors[place] for place in range(len(texts)))

    def check(self) -> None:
        if self._abandoned.done():
            raise CancelledError

    def release(self) -> bool:
        """Returns whether another put can use the pool."""
        with self._lock:
            self._has_pool = False
            return not (self._abandoned.done() or self._unread)

    def _checked(self, items: Iterator[SplitDocument | Problem]) -> Iterator[SplitDocument | Problem]:
        self._unread -= 1
        try:
            yield from items
        finally:
            # A parser that was stopped looks as if it had crashed.
            self.check()

    def _stop(self, _: Future[None]) -> None:
        with self._lock:
            if self._has_pool:
                self._pool.close()


class _Stoppable:
    """Stands for the tokenizer, which the splitting of a long text calls all the time."""

    def __init__(self, parser: PutParser) -> None:
        self._parser = parser

    def __getattr__(self, name: str) -> Any:
        self._parser.check()
        return getattr(self._parser.reader.encoder.words, name)

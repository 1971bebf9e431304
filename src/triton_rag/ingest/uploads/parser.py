"""Reads and embeds uploads. Its child processes and its encoder stay loaded, so that a small put is quick."""

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from triton_rag.documents.model import Problem, SourceFile
from triton_rag.documents.pool import Pool
from triton_rag.documents.reading import is_streamed, read_file
from triton_rag.ingest.embedding import StoredVectors
from triton_rag.ingest.reading import Reader, SplitDocument
from triton_rag.models.encoder import load_encoder
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.arrays import Vectors, blocks

# Puts take turns at the encoder after this many passages, so a small one does not wait for a large one.
_BLOCK = 32
# Searches get the processor first. Linux keeps this value for each thread.
_NICENESS = 10


class UploadParser:
    """Safe to use from several threads."""

    def __init__(self, pipeline: Pipeline) -> None:
        # The cards' memory is planned without this process.
        self._encoder = load_encoder(pipeline.encoder.model_copy(update={"gpus": ()}))
        # Each passage takes one core, since a call on several stalls whenever a search takes one of them.
        self._encoder.threads = 1
        self._encoder.encode_passages(["word"])
        self._embedding = ThreadPoolExecutor(len(os.sched_getaffinity(0)), "embedding", os.nice, (_NICENESS,))
        self._reader = Reader(pipeline.documents, self._encoder)
        self.encoder, self.fingerprint = self._encoder.identity, self._reader.fingerprint
        self._pool = Pool(pipeline.documents)
        self._submitting = threading.Lock()

    def read(self, file: SourceFile) -> Iterator[SplitDocument | Problem]:
        """Starts the work now. The iterator may raise UnreadableFile at any point."""
        with self._submitting:
            items = read_file(file, self._reader.settings) if is_streamed(file) else self._pool.read(file)
        return self._reader.split(items)

    def vectors(self, texts: Iterable[tuple[bytes, str]], stored: StoredVectors) -> Iterator[Vectors]:
        """Takes (digest, text) pairs, and embeds those that no earlier upload had."""
        for block in blocks(texts, _BLOCK):
            known = {digest: vector for digest, _ in block if (vector := stored.find(digest)) is not None}
            new = {digest: text for digest, text in block if digest not in known}
            embedded = self._embedding.map(self._encoder.encode_passages, ([text] for text in new.values()))
            known.update(zip(new, (vector for [vector] in embedded), strict=True))
            yield np.stack([known[digest] for digest, _ in block])

    def close(self) -> None:
        self._pool.close()
        self._embedding.shutdown(cancel_futures=True)

"""Gets each passage's vector, embedding only text that has never been embedded."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np

from triton_rag.ingest.reading import Reader
from triton_rag.store.arrays import Vectors, blocks
from triton_rag.store.contents import Contents
from triton_rag.store.embeddings import SavedVectors, StoredVectors

# A block is large enough to batch by length, and small enough that a crash loses only seconds.
_BLOCK_ON_A_CPU, _BLOCK_ON_A_CARD = 256, 1024
# While one block is on the card, the next waits for it and the last is being saved.
_EARLY_THREADS, _MOST_EARLY_BLOCKS = 3, 64


class Embedder:
    """Embeds passages and saves the vectors as it goes, so that an interrupted build loses none."""

    def __init__(self, reader: Reader, folder: Path, stored: Contents | None) -> None:
        self.embedded, self._reader, self._stored = 0, reader, StoredVectors(stored)
        self._folder, self._lock, self._has_failed = folder, threading.Lock(), False
        self._threads, self._early = ThreadPoolExecutor(_EARLY_THREADS), list[Future[None]]()
        self._offered, self._unsaved = dict[bytes, bytes](), set[bytes]()

    def offer(self, tokens: dict[bytes, bytes]) -> None:
        """Embeds token ids, given by their text's digest, in the background.

        It neither waits nor fails, as revocations come first. What the card has no time for, `vectors` does.
        """
        self._offered |= tokens
        if len(self._offered) >= _BLOCK_ON_A_CARD:
            self._start_offered()

    def vectors(self, texts: Iterable[tuple[bytes, str]]) -> Iterator[Vectors]:
        """Takes (digest, text) pairs, and yields their vectors in blocks."""
        self._start_offered()
        while self._early:
            self._early.pop(0).result()
        self._unsaved.clear()
        waiting = deque[tuple[list[bytes], dict[bytes, Vectors], list[bytes]]]()

        def new_texts(pairs: list[tuple[bytes, str]]) -> list[str]:
            waiting.append((digests := [digest for digest, _ in pairs], *self._claim(digests)))
            return list(map(dict(pairs).__getitem__, waiting[-1][2]))

        size = _BLOCK_ON_A_CPU if self._reader.encoder.gpu is None else _BLOCK_ON_A_CARD
        for vectors in self._reader.encode_blocks(map(new_texts, blocks(texts, size))):
            digests, known, new = waiting.popleft()
            self._save(new, vectors)
            known |= zip(new, vectors, strict=True)
            # Any other text was being embedded with an earlier block, and has been saved since.
            known |= self._saved.find([key for key in digests if key not in known])
            yield np.array([known[key] for key in digests], np.float32)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        if "_saved" in vars(self):
            self._saved.close()

    @cached_property
    def _saved(self) -> SavedVectors:
        return SavedVectors(self._folder, self._reader.encoder.identity)

    def _start_offered(self) -> None:
        self._early = [each for each in self._early if not each.done() or each.exception()]
        for block in blocks(self._offered.items(), 2 * _BLOCK_ON_A_CARD):
            if len(self._early) < _MOST_EARLY_BLOCKS:
                self._early.append(self._threads.submit(self._embed_early, dict(block)))
        self._offered = {}

    def _embed_early(self, tokens: dict[bytes, bytes]) -> None:
        _, new = self._claim([] if self._has_failed else list(tokens))
        with self._lock:
            wait = self._reader.bulk.start([tokens[digest] for digest in new])
        try:
            vectors = wait()
        except Exception:  # OCR may hold the card's memory for now. A lasting error comes again in `vectors`.
            self._has_failed = True
        else:
            self._save(new, vectors)

    def _claim(self, digests: list[bytes]) -> tuple[dict[bytes, Vectors], list[bytes]]:
        """Returns the vectors that are known, and the digests that are now the caller's to embed."""
        with self._lock:
            known = self._saved.find(digests) | self._stored.find(digests)
            new = [key for key in dict.fromkeys(digests) if key not in known and key not in self._unsaved]
            self._unsaved.update(new)
        return known, new

    def _save(self, digests: list[bytes], vectors: Vectors) -> None:
        with self._lock:
            self._saved.save(digests, vectors)
            self.embedded += len(digests)
            self._unsaved.difference_update(digests)

"""Gets each passage's vector, embedding only text that has never been embedded."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from triton_rag.ingest.reading import Reader
from triton_rag.store.arrays import Vectors, blocks
from triton_rag.store.contents import Contents
from triton_rag.store.embeddings import SavedVectors, StoredVectors


class _Block(NamedTuple):
    digests: list[bytes]
    known: dict[bytes, Vectors]
    # The digests of the texts that no earlier block had, which are embedded with this one.
    new: list[bytes]


class Embedder:
    """Embeds passages and saves the vectors as it goes, so that an interrupted build loses none."""

    def __init__(self, reader: Reader, folder: Path, stored: Contents | None) -> None:
        self.embedded, self._reader, self._stored = 0, reader, StoredVectors(stored)
        self._saved = SavedVectors(folder, reader.encoder.identity)

    def vectors(self, texts: Iterable[tuple[bytes, str]]) -> Iterator[Vectors]:
        """Takes (digest, text) pairs, and yields their vectors in blocks."""
        waiting: deque[_Block] = deque()
        unsaved: set[bytes] = set()
        for vectors in self._reader.encode_blocks(self._new_texts(texts, waiting, unsaved)):
            block = waiting.popleft()
            self._saved.save(block.new, vectors)
            self.embedded += len(block.new)
            unsaved.difference_update(block.new)
            known = block.known | dict(zip(block.new, vectors, strict=True))
            # Any other text was being embedded with an earlier block, and has been saved since.
            known |= self._saved.find([key for key in block.digests if key not in known])
            yield np.array([known[key] for key in block.digests], np.float32)

    def close(self) -> None:
        self._saved.close()

    def _new_texts(
        self, texts: Iterable[tuple[bytes, str]], waiting: deque[_Block], unsaved: set[bytes]
    ) -> Iterator[list[str]]:
        # A block is large enough to batch by length, and small enough that a crash loses only seconds.
        for block in blocks(texts, 256 if self._reader.encoder.gpu is None else 1024):
            digests = [digest for digest, _ in block]
            known = self._saved.find(digests) | self._stored.find(digests)
            new = {digest: text for digest, text in block if digest not in known and digest not in unsaved}
            unsaved.update(new)
            waiting.append(_Block(digests, known, list(new)))
            yield list(new.values())

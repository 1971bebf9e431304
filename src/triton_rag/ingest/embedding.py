"""Gets each passage's vector, embedding only text that has never been embedded."""

import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from triton_rag.models.encoder import Encoder
from triton_rag.store.arrays import Vectors, blocks, map_vectors
from triton_rag.store.contents import Contents

# Turns blocks of texts into blocks of vectors, in order. It may read several blocks ahead.
EncodeBlocks = Callable[[Iterable[list[str]]], Iterator[Vectors]]


class _Block(NamedTuple):
    digests: list[bytes]
    known: dict[bytes, Vectors]
    # The digests of the texts that no earlier block had, which are embedded with this one.
    new: list[bytes]


class StoredVectors:
    """Looks up the vectors of some segments by the digest of their text."""

    def __init__(self, contents: Contents) -> None:
        pairs = sorted(zip(contents.segments, contents.stores, strict=True), key=lambda pair: -pair[0].rows)
        self._segments = [(store, map_vectors(store.folder, segment.rows)) for segment, store in pairs]

    def find(self, digest: bytes) -> Vectors | None:
        for store, vectors in self._segments:
            if found := store.query("SELECT row FROM passages WHERE digest = ? LIMIT 1", [digest]):
                return vectors[found[0][0]]
        return None

    def get_all(self, digests: Sequence[bytes]) -> Vectors:
        """Returns the vectors of passages that these segments are known to hold."""
        return np.array([self.find(digest) for digest in digests], np.float32)


class Embedder:
    """Embeds passages and saves the vectors as it goes, so that an interrupted build loses none."""

    def __init__(self, encoder: Encoder, folder: Path, stored: StoredVectors) -> None:
        self.embedded = 0
        self._encoder, self._stored = encoder, stored
        folder.mkdir(exist_ok=True)
        self._saved = sqlite3.connect(folder / f"v1-{encoder.identity.fingerprint}.sqlite")
        self._saved.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS vectors (digest BLOB UNIQUE, vector BLOB)"
        )

    def vectors(
        self, texts: Iterable[tuple[bytes, str]], encode: EncodeBlocks | None = None
    ) -> Iterator[Vectors]:
        """Takes (digest, text) pairs, and yields their vectors in blocks."""
        encode = encode or partial(map, self._encoder.encode_passages)
        waiting: deque[_Block] = deque()
        unsaved: set[bytes] = set()
        for vectors in encode(self._new_texts(texts, waiting, unsaved)):
            block = waiting.popleft()
            self._save(block.new, vectors)
            unsaved.difference_update(block.new)
            known = block.known | dict(zip(block.new, vectors, strict=True))
            # Any other text was being embedded with an earlier block, and has been saved since.
            yield np.stack([known[key] if key in known else self._saved_vector(key) for key in block.digests])

    def close(self) -> None:
        self._saved.close()

    def _new_texts(
        self, texts: Iterable[tuple[bytes, str]], waiting: deque[_Block], unsaved: set[bytes]
    ) -> Iterator[list[str]]:
        # A block is large enough to batch by length, and small enough that a crash loses only seconds.
        for block in blocks(texts, 256 if self._encoder.gpu is None else 4096):
            known = {digest: vector for digest, _ in block if (vector := self._find(digest)) is not None}
            new = {digest: text for digest, text in block if digest not in known and digest not in unsaved}
            unsaved.update(new)
            waiting.append(_Block([digest for digest, _ in block], known, list(new)))
            yield list(new.values())

    def _find(self, digest: bytes) -> Vectors | None:
        if (vector := self._stored.find(digest)) is not None:
            return vector
        found = self._saved.execute("SELECT vector FROM vectors WHERE digest = ?", [digest]).fetchone()
        return np.frombuffer(found[0], "<f4") if found else None

    def _saved_vector(self, digest: bytes) -> Vectors:
        vector = self._find(digest)
        assert vector is not None
        return vector

    def _save(self, digests: Sequence[bytes], vectors: Vectors) -> None:
        with self._saved:
            rows = zip(digests, (vector.tobytes() for vector in vectors), strict=True)
            self._saved.executemany("INSERT INTO vectors VALUES (?, ?)", rows)
        self.embedded += len(digests)

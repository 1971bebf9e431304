"""Gets each passage's vector, embedding only text that has never been embedded."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from triton_rag.index.arrays import Vectors, blocks, map_vectors
from triton_rag.index.store import Store
from triton_rag.models.encoder import Encoder


class ReleasedVectors:
    """A release's vectors, by the digest of their text."""

    def __init__(self, store: Store, dimensions: int) -> None:
        self._store, self._vectors = store, map_vectors(store.folder, dimensions)

    def find(self, digest: bytes) -> Vectors | None:
        found = self._store.query("SELECT row FROM passages WHERE digest = ? LIMIT 1", [digest])
        return self._vectors[found[0][0]] if found else None


class Embedder:
    """Saves new vectors as it goes, so that a build that is killed or held back wastes none."""

    def __init__(self, encoder: Encoder, folder: Path, released: ReleasedVectors | None) -> None:
        self.embedded = 0
        self._encoder, self._released = encoder, released
        folder.mkdir(exist_ok=True)
        self._saved = sqlite3.connect(folder / f"v1-{encoder.identity.fingerprint}.sqlite")
        self._saved.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS vectors (digest BLOB UNIQUE, vector BLOB)"
        )

    def vectors(self, texts: Iterable[tuple[bytes, str]]) -> Iterator[Vectors]:
        """Takes digests with their texts, and gives their vectors in blocks."""
        # Enough to batch by length, and only seconds of work to lose.
        for block in blocks(texts, 256 if self._encoder.gpu is None else 4096):
            known = {digest: vector for digest, _ in block if (vector := self._find(digest)) is not None}
            if missing := {digest: text for digest, text in block if digest not in known}:
                known.update(zip(missing, self._embed(list(missing), list(missing.values())), strict=True))
            yield np.stack([known[digest] for digest, _ in block])

    def close(self) -> None:
        self._saved.close()

    def _find(self, digest: bytes) -> Vectors | None:
        if self._released and (vector := self._released.find(digest)) is not None:
            return vector
        found = self._saved.execute("SELECT vector FROM vectors WHERE digest = ?", [digest]).fetchone()
        return np.frombuffer(found[0], "<f4") if found else None

    def _embed(self, digests: Sequence[bytes], texts: Sequence[str]) -> Vectors:
        vectors = self._encoder.encode_passages(texts)
        with self._saved:
            rows = zip(digests, (vector.tobytes() for vector in vectors), strict=True)
            self._saved.executemany("INSERT INTO vectors VALUES (?, ?)", rows)
        self.embedded += len(texts)
        return vectors

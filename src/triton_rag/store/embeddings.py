"""Finds vectors by the digest of their text, so that no text is embedded twice."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from triton_rag.store.arrays import Vectors, blocks, map_vectors
from triton_rag.store.contents import Contents

# Puts take turns at the encoder after this many passages, so a small one does not wait for a large one.
_BLOCK = 32


class StoredVectors:
    """Those of some segments."""

    def __init__(self, contents: Contents | None = None) -> None:
        pairs = zip(contents.segments, contents.stores, strict=True) if contents else ()
        largest_first = sorted(pairs, key=lambda pair: -pair[0].rows)
        self._segments = [(store, map_vectors(store.folder, each.rows)) for each, store in largest_first]

    def find(self, digest: bytes) -> Vectors | None:
        for store, vectors in self._segments:
            if found := store.query("SELECT row FROM passages WHERE digest = ? LIMIT 1", [digest]):
                return vectors[found[0][0]]
        return None

    def of(
        self,
        texts: Iterable[tuple[bytes, str]],
        embed: Callable[[list[str]], Iterable[Vectors]] | None = None,
    ) -> Iterator[Vectors]:
        """Takes (digest, text) pairs, and yields their vectors in blocks. `embed` makes those not stored."""
        for block in blocks(texts, _BLOCK):
            known = {digest: vector for digest, _ in block if (vector := self.find(digest)) is not None}
            new = {digest: text for digest, text in block if digest not in known}
            known.update(zip(new, embed(list(new.values())) if embed else (), strict=True))
            yield np.stack([known[digest] for digest, _ in block])


class SavedVectors:
    """Those that a build has made so far. They outlast one that is interrupted."""

    def __init__(self, folder: Path, encoder: str) -> None:
        folder.mkdir(exist_ok=True)
        self._db = sqlite3.connect(folder / f"v1-{encoder}.sqlite")
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS vectors (digest BLOB UNIQUE, vector BLOB)"
        )

    def find(self, digest: bytes) -> Vectors | None:
        found = self._db.execute("SELECT vector FROM vectors WHERE digest = ?", [digest]).fetchone()
        return np.frombuffer(found[0], "<f4") if found else None

    def save(self, digests: Sequence[bytes], vectors: Vectors) -> None:
        with self._db:
            rows = zip(digests, (vector.tobytes() for vector in vectors), strict=True)
            self._db.executemany("INSERT INTO vectors VALUES (?, ?)", rows)

    def close(self) -> None:
        self._db.close()

"""Finds vectors by the digest of their text, so that no text is embedded twice."""

import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product, takewhile
from pathlib import Path

import numpy as np

from triton_rag.models.encoder import EncoderIdentity
from triton_rag.store.arrays import Vectors, blocks, map_vectors
from triton_rag.store.contents import Contents
from triton_rag.store.tables import insert

# Puts take turns at the encoder after this many passages, so a small one does not wait for a large one.
_BLOCK = 32
_DIGEST_BYTES, _CRC_BYTES = 16, 4


class StoredVectors:
    """Those of some segments."""

    def __init__(self, contents: Contents | None = None) -> None:
        pairs = zip(contents.segments, contents.stores, strict=True) if contents else ()
        largest_first = sorted(pairs, key=lambda pair: -pair[0].rows)
        self._segments = [(store, map_vectors(store.folder, each.rows)) for each, store in largest_first]

    def find(self, digests: Iterable[bytes]) -> dict[bytes, Vectors]:
        known: dict[bytes, Vectors] = {}
        for (store, vectors), digest in product(self._segments, digests):
            sql = "SELECT row FROM passages WHERE digest = ? LIMIT 1"
            if digest not in known and (found := store.query(sql, [digest])):
                known[digest] = vectors[found[0][0]]
        return known

    def of(
        self,
        texts: Iterable[tuple[bytes, str]],
        embed: Callable[[list[str]], Iterable[Vectors]] | None = None,
    ) -> Iterator[Vectors]:
        """Takes (digest, text) pairs, and yields their vectors in blocks. `embed` makes those not stored."""
        for block in blocks(texts, _BLOCK):
            known = self.find(digest for digest, _ in block)
            new = {digest: text for digest, text in block if digest not in known}
            known.update(zip(new, embed(list(new.values())) if embed else (), strict=True))
            yield np.stack([known[digest] for digest, _ in block])


class SavedVectors:
    """Those that a build has made so far. They outlast one that is interrupted.

    Each record is a digest, a vector and their CRC, which shows what a power cut left unwritten.
    """

    def __init__(self, folder: Path, encoder: EncoderIdentity) -> None:
        folder.mkdir(exist_ok=True)
        self._file = (folder / f"v2-{encoder.fingerprint}").open("a+b")
        self._size, self._end = _DIGEST_BYTES + 4 * encoder.dimensions + _CRC_BYTES, 0
        self._places = sqlite3.connect("", check_same_thread=False)
        self._places.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -64000;"
            "CREATE TABLE places (digest BLOB PRIMARY KEY ON CONFLICT REPLACE, place INTEGER) WITHOUT ROWID"
        )
        self._file.seek(0)
        records = iter(partial(self._file.read, self._size), b"")
        self._note(takewhile(lambda record: record == _with_crc(record[:-_CRC_BYTES]), records))
        self._file.truncate(self._end)

    def find(self, digests: Sequence[bytes]) -> dict[bytes, Vectors]:
        sql = f"SELECT digest, place FROM places WHERE digest IN ({','.join('?' * len(digests))})"
        size = self._size - _DIGEST_BYTES - _CRC_BYTES
        return {
            digest: np.frombuffer(os.pread(self._file.fileno(), size, place + _DIGEST_BYTES), "<f4")
            for digest, place in self._places.execute(sql, digests)
        }

    def save(self, digests: Sequence[bytes], vectors: Vectors) -> None:
        records = [_with_crc(key + vector.tobytes()) for key, vector in zip(digests, vectors, strict=True)]
        self._file.write(b"".join(records))
        self._file.flush()
        self._note(records)

    def close(self) -> None:
        self._places.close()
        self._file.close()

    def _note(self, records: Iterable[bytes]) -> None:
        def places() -> Iterator[tuple[bytes, int]]:
            for record in records:
                yield record[:_DIGEST_BYTES], self._end
                self._end += self._size

        insert(self._places, "places", places())


def _with_crc(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_CRC_BYTES)

"""Arrays that are written a block at a time, and read through the page cache."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from triton_rag.store.disk import is_tiny

Vectors = NDArray[np.float32]

_VECTORS_FILE = "vectors.f32"
_T = TypeVar("_T")


def blocks(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    remaining = iter(items)
    while block := list(islice(remaining, size)):
        yield block


def map_array(file: Path, dtype: str) -> NDArray[Any]:
    """Maps a file into memory.

    The mapping stays valid after the file is deleted.
    """
    return (
        np.frombuffer(file.read_bytes(), dtype) if is_tiny(file) else np.asarray(np.memmap(file, dtype, "r"))
    )


def write_vectors(folder: Path, vectors: Iterable[Vectors], skipped: Sequence[int] = ()) -> None:
    """The skipped rows, which must be in order, get zeros."""
    # For each of those, how many vectors come before it.
    before, count, size = np.array(skipped, np.int64) - np.arange(len(skipped)), 0, 0
    with (folder / _VECTORS_FILE).open("wb") as stream:
        for block in vectors:
            cuts = np.unique(
                before[np.searchsorted(before, count, "right") : np.searchsorted(before, count + len(block))]
            )
            for part in np.split(block.astype("<f4", copy=False), cuts - count):
                size = 4 * block.shape[1]
                stream.seek((count + int(np.searchsorted(before, count, "right"))) * size)
                stream.write(part.tobytes())
                count += len(part)
        stream.truncate((count + len(skipped)) * size)


def map_vectors(folder: Path, rows: int) -> Vectors:
    return map_array(folder / _VECTORS_FILE, "<f4").reshape(rows, -1)

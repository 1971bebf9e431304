"""An open release. It holds its files, so it keeps working after its folder is pruned."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from triton_rag.index.access.fields import Fields
from triton_rag.index.access.filters import parse_filter
from triton_rag.index.access.permissions import PermissionLedger
from triton_rag.index.access.visibility import Visibility
from triton_rag.index.outline import Outline
from triton_rag.index.search.approximate import read_index
from triton_rag.index.search.gpu import GpuProposer
from triton_rag.index.search.keywords import KeywordIndex
from triton_rag.index.search.vectors import CpuProposer, Proposer, VectorSearch
from triton_rag.index.storage.arrays import Vectors, map_vectors
from triton_rag.index.storage.manifest import verify
from triton_rag.index.storage.store import Store
from triton_rag.settings.index import IndexSettings
from triton_rag.types import Hit, Passage

KEYWORDS_FOLDER = "keywords"
_WARM_UP_DEPTH = 100


class Release:
    """Safe to use from several threads."""

    def __init__(
        self, folder: Path, settings: IndexSettings, ledger: PermissionLedger, gpu: int | None = None
    ) -> None:
        self.manifest = verify(folder)
        self.id, self.collection = self.manifest.id, self.manifest.collection
        self._settings = settings
        self._store = Store(folder)
        self.outline = Outline(self._store)
        self._fields = Fields(self._store, self.manifest.documents)
        self._keywords = KeywordIndex(folder / KEYWORDS_FOLDER)
        self._vectors = map_vectors(folder, self.manifest.encoder.dimensions)
        self._search = VectorSearch(self._vectors, self._proposer(folder, gpu))
        if gpu is not None:
            # CUDA loads each kernel on first use, which must not fall to the first request.
            self._search.search(self._vectors[:1], _WARM_UP_DEPTH, None)
        self.bind(ledger)

    def bind(self, ledger: PermissionLedger) -> None:
        """From now on, a caller also has to satisfy these permissions."""
        self._visibility = Visibility(self._store, self._fields, ledger, self._settings.unlabelled_groups)

    def allowed_rows(
        self, filter: dict[str, Any], groups: Collection[str] | None
    ) -> NDArray[np.bool_] | None:
        """None is every row. `groups=None` skips permissions, and is only for evaluation."""
        return self._visibility.allowed_rows(parse_filter(filter), groups)

    def search_vectors(self, vectors: Vectors, k: int, allowed: NDArray[np.bool_] | None) -> list[list[Hit]]:
        """For each query, best first: k allowed rows, or all of them if there are fewer."""
        return self._search.search(vectors, k, allowed)

    def search_keywords(self, text: str, k: int, allowed: NDArray[np.bool_] | None) -> list[Hit]:
        return self._keywords.search(text, k, allowed)

    def search_similar_words(
        self, word: str, edits: int, k: int, allowed: NDArray[np.bool_] | None
    ) -> list[Hit]:
        return self._keywords.search_similar(word, edits, k, allowed)

    def terms(self, text: str) -> list[str]:
        """Returns the stems by which the keyword index knows this text."""
        return self._keywords.terms(text)

    def vectors(self, rows: Sequence[int]) -> Vectors:
        return self._vectors[np.asarray(rows, np.int64)]

    def passages(self, rows: Iterable[int]) -> list[Passage]:
        return [self._store.passage(int(row)) for row in rows]

    def _proposer(self, folder: Path, gpu: int | None) -> Proposer | None:
        if gpu is not None and self.manifest.passages:
            return GpuProposer(folder, self.manifest, self._vectors, gpu)
        if self.manifest.index.kind == "flat":
            return None
        return CpuProposer(read_index(folder), self.manifest.index)

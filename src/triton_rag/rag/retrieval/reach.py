"""The part of a release that one request may see."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from triton_rag.index.storage.arrays import Vectors
from triton_rag.rag.model import Candidate, Question
from triton_rag.types import Hit

# Importing it loads FAISS, which only one of Triton's steps needs.
if TYPE_CHECKING:
    from triton_rag.index.release import Release


class Reach:
    """Every search for a request goes through here, so none can find what its filter or groups hide.

    Access is by document, so the rows around a row that was found are within reach too.
    """

    def __init__(self, release: "Release", question: Question) -> None:
        self._release, self.outline, self.terms = release, release.outline, release.terms
        self.collection, self.release_id = release.collection, release.id
        self._allowed = release.allowed_rows(question.filter, question.groups)
        self._filtered = bool(question.filter)

    def by_vectors(self, vectors: Vectors, count: int) -> list[list[Hit]]:
        return self._release.search_vectors(vectors, count, self._allowed)

    def by_keywords(self, text: str, count: int) -> list[Hit]:
        return self._release.search_keywords(text, count, self._allowed)

    def by_similar_words(self, word: str, edits: int, count: int) -> list[Hit]:
        return self._release.search_similar_words(word, edits, count, self._allowed)

    def within(self, rows: range, vector: Vectors, count: int) -> list[Hit]:
        """Returns the nearest passages of one document that is within reach."""
        similarities = self._release.vectors(rows) @ vector
        return [Hit(rows[i], float(similarities[i])) for i in np.argsort(-similarities)[:count]]

    def allows(self, row: int) -> bool:
        """Within a document that is in reach, this is false only for a quotation of another e-mail."""
        return self._allowed is None or bool(self._allowed[row])

    def files_ending_in(self, ending: str) -> dict[str, range]:
        found = self.outline.files_ending_in(ending).items()
        return {name: rows for name, rows in found if any(map(self.allows, rows))}

    def filtered_document(self) -> range | None:
        """Returns the rows of the only document within reach, if the request's filter leaves just one."""
        if not self._filtered:
            return None
        every = range(self._release.manifest.passages)
        allowed = every if self._allowed is None else np.flatnonzero(self._allowed)
        rows = self.outline.document_rows(int(allowed[0])) if len(allowed) else None
        return rows if rows and allowed[-1] < rows.stop else None

    def read(self, hits: Iterable[Hit]) -> list[Candidate]:
        return [
            Candidate(passage=self._release.passages([row])[0], score=float(score), row=row)
            for row, score in hits
        ]

"""Finds every document that mentions a phrase. The index knows only stems, so the text has the last word."""

import time
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from triton_rag.rag.model import Candidate
from triton_rag.search.phrase import Phrase

if TYPE_CHECKING:
    from triton_rag.search.release import Release

# Past this many passages, a document is read only as far as its first mention.
_COUNTED_ROWS = 20_000
_ROWS_A_READ = 1000


class Mentions(NamedTuple):
    total: int
    # A passage from each of the first documents. Its score is its document's number of mentions.
    candidates: list[Candidate]
    # If time ran out, this is false, and there are at least `total` documents.
    is_whole: bool


def find_mentions(
    release: "Release", allowed: NDArray[np.bool_] | None, phrase: Phrase, deadline: float
) -> tuple[list[tuple[int, str, int]], bool]:
    """Returns each document's mentions, id and best row, and whether there was time to find them all."""
    rows, documents = release.possible_mentions(phrase.forms, allowed)
    # The likeliest documents are counted. Then comes the first row of each other one, then its second.
    turns = np.arange(len(rows)) - np.searchsorted(documents, documents)
    turns[np.argsort(-np.bincount(documents)[documents], kind="stable")[:_COUNTED_ROWS]] = -1
    order, totals = np.argsort(turns, kind="stable"), np.zeros(release.rows + 1, np.int64)
    best: dict[int, tuple[int, str, int]] = {}
    is_whole = True
    for block in np.split(order, range(_ROWS_A_READ, len(order), _ROWS_A_READ)):
        block = block[(turns[block] < 0) | (totals[documents[block]] == 0)]
        if len(block) and not (is_whole := time.monotonic() < deadline):
            break
        read = zip(documents[block].tolist(), release.outline.texts(rows[block].tolist()), strict=True)
        for document, (row, name, title, text, following) in read:
            count = phrase.count(text, following)
            if added := count + (0 if document in best else phrase.count(title)):
                totals[document] += added
                if document not in best or count > best[document][0]:
                    best[document] = count, name, row
    return [(int(totals[document]), name, row) for document, (_, name, row) in best.items()], is_whole

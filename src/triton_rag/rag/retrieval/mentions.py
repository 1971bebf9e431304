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
    rows, owners = release.possible_mentions(phrase.forms, allowed)
    _, firsts, documents, sizes = np.unique(
        owners, return_index=True, return_inverse=True, return_counts=True
    )
    largest = np.argsort(-sizes, kind="stable")
    is_counted = np.zeros(len(sizes), np.bool_)
    is_counted[largest[np.cumsum(sizes[largest]) - sizes[largest] < _COUNTED_ROWS]] = True
    # The counted documents come first, then the first row of each other one, then its second.
    turns = np.where(is_counted[documents], -1, np.arange(len(rows)) - firsts[documents])
    is_settled = np.zeros(len(sizes), np.bool_)
    counts: dict[int, int] = {}
    best: dict[int, tuple[int, str, int]] = {}
    order, is_whole = np.argsort(turns, kind="stable"), True
    for block in np.split(order, range(_ROWS_A_READ, len(order), _ROWS_A_READ)):
        if not len(block := block[~is_settled[documents[block]]]):
            continue
        if not (is_whole := time.monotonic() < deadline):
            break
        texts = release.outline.texts(rows[block].tolist())
        for document, (row, name, title, text, following) in zip(
            documents[block].tolist(), texts, strict=True
        ):
            count = phrase.count(text, following)
            if document not in counts and ((in_title := phrase.count(title)) or count):
                counts[document], best[document] = in_title, (count, name, row)
                is_settled[document] = not is_counted[document]
            if count:
                counts[document] += count
                best[document] = max(best[document], (count, name, row), key=lambda each: each[0])
    return [(counts[document], name, row) for document, (_, name, row) in best.items()], is_whole

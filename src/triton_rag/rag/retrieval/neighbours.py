"""Finds the rows around a candidate that may belong in the prompt with it."""

from collections.abc import Iterator

from triton_rag.rag.model import Candidate
from triton_rag.rag.retrieval.excerpts import is_under
from triton_rag.rag.retrieval.reach import Reach

# On each side: about as far as a claim in `context/claims.py` reaches within a section, and outside one.
_IN_SECTION_CHARS = 5000
_OTHER_CHARS = 1250
_MAX_ROWS = 40


def rows_around(candidate: Candidate, reach: Reach) -> Iterator[int]:
    row, heading, document = (
        candidate.row,
        candidate.passage.heading,
        reach.document_rows(candidate.row),
    )
    if len(document) == 1:
        return
    entries = reach.entries(range(max(document.start, row - _MAX_ROWS), min(document.stop, row + _MAX_ROWS)))
    at = row - entries[0].row
    for side in (entries[at + 1 :], entries[:at][::-1]):
        spent = 0.0
        for entry in side:
            yield entry.row
            is_close = entry.continues or (heading and is_under(entry.heading, heading))
            if (spent := spent + entry.characters / (_IN_SECTION_CHARS if is_close else _OTHER_CHARS)) >= 1:
                break

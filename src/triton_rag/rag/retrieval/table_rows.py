"""Finds the row of a table that a question asks for. Models that were trained on prose overlook it."""

from collections.abc import Iterator

from triton_rag.rag.model import Candidate
from triton_rag.rag.retrieval.reach import Reach

# The part of its search score that a passage gains if the question has every word of a row's label.
_WEIGHT = 0.3


def note_table_rows(candidates: list[Candidate], question: str, reach: Reach) -> None:
    """Words each table's best row as a sentence for the reranker, and raises the passage's score."""
    asked = set(reach.terms(question))
    for candidate in candidates:
        for labels, figure in _rows(candidate.passage.text):
            terms = reach.terms(labels[-1])
            match = len(asked.intersection(terms)) / max(len(terms), 1)
            if candidate.row_match is None or match > candidate.row_match:
                heading = candidate.passage.heading.rpartition(" > ")[2]
                candidate.row_match = match
                candidate.row_sentence = f"{heading}: {', '.join(labels)} was {figure}." if match else ""
        candidate.score += _WEIGHT * (candidate.row_match or 0)
    if any(candidate.row_match for candidate in candidates):
        candidates.sort(key=lambda candidate: -candidate.score)
        scale = max(candidates[0].score, 1)
        for candidate in candidates:
            candidate.score /= scale


def _rows(text: str) -> Iterator[tuple[list[str], str]]:
    """Yields the cells before each row's first figure, and that figure without its column's name."""
    for line in text.splitlines() if "|" in text else ():
        cells = [cell for cell in map(str.strip, line.split("|")) if cell]
        first = next((n for n, cell in enumerate(cells) if any(map(str.isdigit, cell))), 0)
        if first:
            yield cells[:first], cells[first].rpartition(": ")[2]
